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

/// Returns the tensor whose heads `tensor` repeats one by one, or else itself.
static Value findUnrepeated(Value tensor) {
  auto merge = tensor.getDefiningOp<ReshapeOp>();
  auto spread = merge ? merge.getInput().getDefiningOp<BroadcastOp>() : nullptr;
  auto split = spread ? spread.getInput().getDefiningOp<ReshapeOp>() : nullptr;
  SmallVector<Size> sizes = getTensorType(tensor).getSizes();
  if (!split || sizes.size() < 3 ||
      split.getInput().getType().getRank() != std::ssize(sizes))
    return tensor;
  size_t axis = sizes.size() - 3;
  SmallVector<Size> source = split.getInput().getType().getSizes();
  std::optional<Size> count = sizes[axis].divide(source[axis]);
  sizes[axis] = source[axis];
  if (!count || sizes != source)
    return tensor;
  source.insert(source.begin() + axis + 1, 1);
  sizes.insert(sizes.begin() + axis + 1, *count);
  return split.getType().getSizes() == source &&
                 spread.getType().getSizes() == sizes
             ? split.getInput()
             : tensor;
}

namespace {
/// The heads of queries that share their keys and values. Those are read once,
/// if the queries of a group are the rows of one matmul.
struct HeadGroups {
  Size numGroups = 1, groupSize = 1, numQueries = 1;

  static std::optional<HeadGroups> find(Value query, Value key, Value value);
  /// Regroups the queries, or a mask that broadcasts over their scores.
  Value toRows(Emitter &e, Value tensor) const;
  Value toHeads(Emitter &e, Value tensor) const;
};
} // namespace

std::optional<HeadGroups> HeadGroups::find(Value query, Value key,
                                           Value value) {
  int64_t rank = getTensorType(query).getRank();
  if (rank < 3 || getTensorType(key).getRank() != rank ||
      getTensorType(value).getRank() != rank)
    return std::nullopt;
  Size groups = getTensorType(key).getSize(rank - 3);
  std::optional<Size> size =
      getTensorType(query).getSize(rank - 3).divide(groups);
  if (!size || !size->isStatic() || *size == 1 ||
      getTensorType(value).getSize(rank - 3) != groups)
    return std::nullopt;
  return HeadGroups{groups, *size, getTensorType(query).getSize(rank - 2)};
}

Value HeadGroups::toRows(Emitter &e, Value tensor) const {
  int64_t missing = std::max<int64_t>(3 - getTensorType(tensor).getRank(), 0);
  tensor = e.unsqueeze(tensor, 0, missing);
  SmallVector<Size> sizes = getTensorType(tensor).getSizes();
  Size &heads = *(sizes.end() - 3), &queries = *(sizes.end() - 2);
  if (heads == 1 && queries == 1)
    return tensor;
  Size groups = heads == 1 ? 1 : numGroups;
  heads = groups * groupSize;
  queries = numQueries;
  tensor = e.broadcastTo(tensor, sizes);
  heads = groups;
  queries = groupSize * numQueries;
  return e.reshape(tensor, sizes);
}

Value HeadGroups::toHeads(Emitter &e, Value tensor) const {
  if (!tensor)
    return {};
  SmallVector<Size> sizes = getTensorType(tensor).getSizes();
  *(sizes.end() - 3) = numGroups * groupSize;
  *(sizes.end() - 2) = numQueries;
  return e.reshape(tensor, sizes);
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
  std::optional<HeadGroups> groups =
      HeadGroups::find(query, findUnrepeated(key), findUnrepeated(value));
  Size numQueries = getTensorType(query).getSizes().end()[-2];
  auto toRows = [&](Value tensor) {
    return groups && tensor ? groups->toRows(e, tensor) : tensor;
  };
  if (groups) {
    query = toRows(query);
    key = findUnrepeated(key);
    value = findUnrepeated(value);
  } else if (hasGroups.value_or(false)) {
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
  Size numKeys = getTensorType(scores.value).getSizes().back();
  scores = scores *
           scale.value_or(1 / std::sqrt(getTensorType(key).getShape().back()));
  if (isCausal)
    scores = scores
                 .with(toRows(emitTriangle(e, numQueries, numKeys, 0,
                                           /*isLower=*/true)))
                 .select(scores, scores.with(-HUGE_VAL));
  if (mask && mask->dtype == Dtype::Bool)
    scores =
        scores.with(toRows(mask->value)).select(scores, scores.with(-HUGE_VAL));
  else if (mask)
    scores = scores + scores.with(toRows(mask->value));

  // There are fewer results than weights to divide.
  std::optional<Reduction> keys = Reduction::over(e, scores.value, Ints{-1});
  if (!keys)
    return {};
  auto [powers, total] = emitSafePowers(*keys, scores);
  Value result = e.mul(emitMatmul(e, {powers.value}, {e.dropEps(value)}),
                       (1 / total).value);
  return groups ? groups->toHeads(e, result) : result;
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
