//===- SizeRecovery.cpp - Sizes that went through tensors -----------------===//

#include "SizeRecovery.h"

#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// A multiple of a rounded quotient that is no size.
struct OpaqueQuotient {
  SmallVector<Size> dividend;
  int64_t divisor;
  Rounding rounding;
  int64_t factor;
};

/// A sum of sizes, of either sign, and of such quotients.
class SizeSum {
public:
  /// Adds `factor` times `number`. Fails unless sizes alone give that.
  LogicalResult add(Value number, int64_t factor);
  void add(Size term) { addToSum(terms, term); }

  std::optional<Size> getSize() const {
    return quotients.empty() ? Size::getFloor(terms) : std::nullopt;
  }

private:
  LogicalResult addQuotient(RoundOp op, int64_t factor);

  SmallVector<Size> terms;
  SmallVector<OpaqueQuotient, 0> quotients;
};
} // namespace

static std::optional<int64_t> getSmallWhole(Value number) {
  constexpr double kMaxWhole = 1 << 20;
  std::optional<double> known = getSplatValue(number);
  if (!known || *known != std::trunc(*known) || std::abs(*known) > kMaxWhole)
    return std::nullopt;
  return std::llrint(*known);
}

LogicalResult SizeSum::addQuotient(RoundOp op, int64_t factor) {
  auto division = op.getInput().getDefiningOp<DivOp>();
  int64_t divisor = division ? getSmallWhole(division.getRhs()).value_or(0) : 0;
  SizeSum dividend;
  if (divisor < 1 || failed(dividend.add(division.getLhs(), 1)) ||
      !dividend.quotients.empty())
    return failure();
  if (std::optional<Size> size = Size::getFloor(dividend.terms, divisor);
      size && op.getRounding() == Rounding::Floor) {
    add(*size * factor);
    return success();
  }
  auto *same = llvm::find_if(quotients, [&](const OpaqueQuotient &other) {
    return other.divisor == divisor && other.rounding == op.getRounding() &&
           std::ranges::is_permutation(other.dividend, dividend.terms);
  });
  if (same == quotients.end())
    quotients.push_back({dividend.terms, divisor, op.getRounding(), factor});
  else if ((same->factor += factor) == 0)
    quotients.erase(same);
  return success();
}

LogicalResult SizeSum::add(Value number, int64_t factor) {
  Operation *op = number.getDefiningOp();
  if (getTensorType(number).getNumElements() != 1 ||
      std::abs(factor) > kMaxElements)
    return failure();
  if (auto iota = dyn_cast_if_present<IotaOp>(op)) {
    add(iota.getStart() * factor);
    return success();
  }
  if (std::optional<int64_t> whole = getSmallWhole(number)) {
    add(*whole * factor);
    return success();
  }
  if (isa_and_present<ReshapeOp>(op) ||
      (isa_and_present<DequantizeOp>(op) &&
       getGrid(op->getOperand(0)).hasUnitSteps()))
    return add(op->getOperand(0), factor);
  if (isa_and_present<AddOp>(op))
    return failure(failed(add(op->getOperand(0), factor)) ||
                   failed(add(op->getOperand(1), factor)));
  if (isa_and_present<MulOp>(op))
    for (unsigned side : {0, 1})
      if (std::optional<int64_t> whole = getSmallWhole(op->getOperand(side)))
        return add(op->getOperand(1 - side), factor * *whole);
  auto round = dyn_cast_if_present<RoundOp>(op);
  return round ? addQuotient(round, factor) : failure();
}

std::optional<Size> aten::recoverSize(Size base, ValueRange numbers) {
  SizeSum sum;
  sum.add(base);
  for (Value number : numbers)
    if (failed(sum.add(number, 1)))
      return std::nullopt;
  return sum.getSize();
}
