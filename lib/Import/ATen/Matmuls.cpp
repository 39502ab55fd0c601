//===- Matmuls.cpp - Converters of matmuls and einsum ---------------------===//

#include "Converter.h"
#include "qtensor/Dialect/QTensor/IR/Einsum.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

static Value plainLinear(Emitter &e, Value input, Weights weight,
                         std::optional<Value> bias) {
  return emitLinear(e, input, weight.value, bias);
}

static Value plainMatmul(Emitter &e, Weights lhs, Weights rhs) {
  return emitMatmul(e, lhs.value, rhs.value);
}

static Value outer(Emitter &e, Value lhs, Value rhs) {
  return e.mul(e.unsqueeze(lhs, getTensorType(lhs).getRank()), rhs);
}

static Value addmm(Emitter &e, Typed bias, Weights lhs, Weights rhs,
                   double beta, double alpha) {
  if (isIntegral(bias.dtype)) {
    beta = std::trunc(beta);
    alpha = std::trunc(alpha);
  }
  Real product = Real{&e, plainMatmul(e, lhs, rhs)} * alpha;
  return (beta == 0 ? product : product + product.with(bias.value) * beta)
      .value;
}

static Typed integerMatmul(Emitter &e, Weights lhs, Weights rhs) {
  return {wrapAround(e, plainMatmul(e, lhs, rhs), Dtype::Int32), Dtype::Int32};
}

/// Returns a letter for each of `rank` axes. The keys of those that an ellipsis
/// stands for count back from its end, so that they broadcast from the last.
static std::optional<std::string>
parseSubscripts(StringRef text, int64_t rank, Lettering<int64_t> &lettering) {
  auto [before, after] = text.split("...");
  int64_t hidden = rank - std::ssize(before) - std::ssize(after);
  if (!llvm::all_of(llvm::concat<const char>(before, after), llvm::isAlpha) ||
      hidden < 0 || (hidden > 0 && before == text))
    return std::nullopt;
  std::string letters = lettering.getAll(before);
  letters += lettering.getAll(llvm::seq<int64_t>(-hidden, 0));
  return letters + lettering.getAll(after);
}

static Typed einsum(Emitter &e, StringRef spelled, const Argument &list) {
  std::string equation = spelled.str();
  llvm::erase(equation, ' ');
  auto [inputs, output] = StringRef(equation).split("->");
  SmallVector<StringRef> terms;
  inputs.split(terms, ',');
  SmallVector<Weights> operands;
  auto reject = [&] {
    return Typed{
        e.fail("the einsum '" + spelled + "' does not suit its operands")};
  };
  if (!unpack(e, list, operands) || operands.size() != terms.size())
    return reject();

  Lettering<int64_t> lettering;
  SmallVector<Factor> factors;
  DenseMap<char, Size> sizes;
  int64_t hidden = 0;
  for (auto [term, operand] : llvm::zip_equal(terms, operands)) {
    QTensorType type = getTensorType(operand.value);
    std::optional<std::string> letters =
        parseSubscripts(term, type.getRank(), lettering);
    if (!letters)
      return reject();
    hidden =
        std::max(hidden, type.getRank() - llvm::count_if(term, llvm::isAlpha));
    for (auto [letter, size] : llvm::zip_equal(*letters, type.getSizes())) {
      Size &all = sizes[letter];
      if (all != 1 && size != 1 && all != size)
        return reject();
      all = size == 1 ? all : size;
    }
    factors.push_back({operand.value, *letters});
  }
  for (Factor &factor : factors)
    factor.dropBroadcasts(e, [&](char letter) { return sizes[letter]; });

  // With no arrow, the result has the letters that occur once, in order.
  std::string implied;
  llvm::copy_if(inputs, std::back_inserter(implied), [&](char letter) {
    return llvm::isAlpha(letter) && inputs.count(letter) == 1;
  });
  llvm::sort(implied);
  std::string kept = inputs == equation ? "..." + implied : output.str();
  std::optional<std::string> result =
      parseSubscripts(kept,
                      llvm::count_if(kept, llvm::isAlpha) +
                          (llvm::is_contained(kept, '.') ? hidden : 0),
                      lettering);
  if (!result || !llvm::all_of(*result, [&](char letter) {
        return sizes.contains(letter) && llvm::count(*result, letter) == 1;
      }))
    return reject();
  Dtype dtype = promote(list);
  // PyTorch sums one operand as `sum` does.
  if (factors.size() == 1 && sizes.size() != result->size() && getRange(dtype))
    dtype = Dtype::Int64;
  return {wrapAround(e, emitEinsum(e, std::move(factors), *result), dtype),
          dtype};
}

void aten::addMatmulConverters(ConverterTable &table) {
  table.startGroup("Matmuls");
  table.add({"aten::linear"}, plainLinear, ResultKind::Arithmetic);
  table.add({"aten::matmul", "aten::mm", "aten::bmm", "aten::mv", "aten::dot"},
            plainMatmul, ResultKind::Arithmetic);
  table.add({"aten::outer"}, outer, ResultKind::Arithmetic);
  table.add({"aten::addmm", "aten::baddbmm"}, addmm, ResultKind::Arithmetic);
  table.add({"aten::_int_mm"}, integerMatmul);
  table.add({"aten::einsum"}, einsum, ResultKind::Contracted);
}
