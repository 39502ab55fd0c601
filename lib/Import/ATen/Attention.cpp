//===- Attention.cpp - Converters of scaled dot-product attention ---------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

/// Gives `tensor` as many heads as `query` has.
static Value repeatHeads(Emitter &e, Value tensor, Value query) {
  QTensorType own = getTensorType(tensor), wanted = getTensorType(query);
  std::optional<Size> count = std::min(own.getRank(), wanted.getRank()) < 3
                                  ? std::nullopt
                                  : wanted.getSize(wanted.getRank() - 3)
                                        .divide(own.getSize(own.getRank() - 3));
  if (!count || !count->isStatic())
    return e.fail("the heads of the queries must be a multiple of those of the "
                  "keys and values");
  return emitRepeats(e, tensor, own.getRank() - 3, count->getStatic());
}

static Value attend(Emitter &e, Value query, Value key, Value value,
                    std::optional<Typed> mask, double dropout, bool isCausal,
                    std::optional<double> scale,
                    std::optional<bool> hasGroups) {
  if (dropout != 0)
    return e.fail("this attention has dropout; call eval() on the model");
  for (Value tensor : {query, key, value})
    if (getTensorType(tensor).getRank() < 2 ||
        !getTensorType(tensor).getSizes().back().isStatic())
      return e.fail("attention needs tensors of positions, each with a static "
                    "number of features");
  if (hasGroups.value_or(false)) {
    key = repeatHeads(e, key, query);
    value = key ? repeatHeads(e, value, query) : Value();
    if (!value)
      return {};
  }

  int64_t rank = getTensorType(key).getRank();
  Real scores{&e, e.dropEps(emitMatmul(e, {query},
                                       {e.moveAxis(key, rank - 1, rank - 2)}))};
  if (!scores.value)
    return {};
  SmallVector<Size> sizes = getTensorType(scores.value).getSizes();
  scores = scores *
           scale.value_or(1 / std::sqrt(getTensorType(key).getShape().back()));
  if (isCausal)
    scores = scores
                 .with(emitTriangle(e, sizes[sizes.size() - 2], sizes.back(), 0,
                                    /*isLower=*/true))
                 .select(scores, scores.with(-HUGE_VAL));
  if (mask && mask->dtype == Dtype::Bool)
    scores = scores.with(mask->value).select(scores, scores.with(-HUGE_VAL));
  else if (mask)
    scores = scores + scores.with(mask->value);

  // There are fewer results than weights to divide.
  std::optional<Reduction> keys = Reduction::over(e, scores.value, Ints{-1});
  if (!keys)
    return {};
  auto [powers, total] = emitSafePowers(*keys, scores);
  return e.mul(emitMatmul(e, {powers.value}, {e.dropEps(value)}),
               (1 / total).value);
}

/// The decomposed form also gives statistics, for the backward pass.
static Argument attendOnCPU(Emitter &e, Value query, Value key, Value value,
                            double dropout, bool isCausal,
                            std::optional<Typed> mask,
                            std::optional<double> scale) {
  return packTuple({pack(attend(e, query, key, value, mask, dropout, isCausal,
                                scale, /*hasGroups=*/true)),
                    Opaque{"the statistics of attention"}});
}

void aten::addAttentionConverters(ConverterTable &table) {
  table.startGroup("Attention");
  table.add({"aten::scaled_dot_product_attention"}, attend,
            ResultKind::Contracted);
  table.add({"aten::_scaled_dot_product_flash_attention_for_cpu"}, attendOnCPU,
            ResultKind::Contracted);
}
