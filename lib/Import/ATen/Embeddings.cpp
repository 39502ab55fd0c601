//===- Embeddings.cpp - Converters of quantized tables --------------------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace mlir::qtensor::aten {
namespace {
/// Row `i` stands for `codes[i] * scales[i] + offsets[i]`.
struct PackedTable {
  Source codes;
  Value scales, offsets;
};

bool unpack(Emitter &e, const Argument &argument, PackedTable &table) {
  const auto *list = argument.getIf<Sequence>();
  return list &&
         unpackAll(e, list->elements, table.codes, table.scales, table.offsets);
}
} // namespace
} // namespace mlir::qtensor::aten

/// Only the rows that are looked up become floats.
static Value lookUpRows(Emitter &e, const PackedTable &table, Typed indices) {
  Value rows = getIndices(e, indices, getTensorType(table.scales).getSize(0));
  auto read = [&](Value column) {
    return Real{&e, emitLookup(e, column, 0, rows)};
  };
  return (read(e.dropEps(table.codes.value)) * read(table.scales) +
          read(table.offsets))
      .value;
}

static Value packedEmbedding(Emitter &e, const PackedTable &table,
                             Typed indices, bool isPruned) {
  return isPruned ? e.fail("pruned embeddings are not supported")
                  : lookUpRows(e, table, indices);
}

/// Returns, for each of `count` indices, the number of the bag that it is in.
static Value numberBags(Emitter &e, Typed offsets, Size count) {
  Value one = e.dequantize(e.indices(NDArray::scalar(1, 1)));
  Value starts = e.scatter(Update::Sum, e.broadcastTo(e.scalar(0), count + 1),
                           getIndices(e, offsets, count + 1), one, 0);
  Real numbers{&e, e.scan(Update::Sum, e.slice(starts, 0, 0, count), 0)};
  return (numbers - 1).value;
}

/// PyTorch's quantized bags only add, whatever their mode.
static Value packedBag(Emitter &e, const PackedTable &table, Typed indices,
                       std::optional<Typed> offsets, Ignored /*scalesGradient*/,
                       Ignored /*mode*/, bool isPruned,
                       std::optional<Value> weights,
                       Ignored /*compressedIndices*/, bool hasLastOffset) {
  Value rows = packedEmbedding(e, table, indices, isPruned);
  if (weights)
    rows =
        e.mul(rows, e.unsqueeze(*weights, getTensorType(*weights).getRank()));
  if (!rows)
    return {};
  SmallVector<Size> sizes = getTensorType(rows).getSizes();
  if (sizes.size() == 3 && !offsets && !hasLastOffset)
    return e.squeeze(e.reduce(PoolKind::Sum, rows, 1), 1);
  if (sizes.size() != 2 || !offsets ||
      getTensorType(offsets->value).getRank() != 1)
    return e.fail("a bag takes a matrix of indices, or a list of them and one "
                  "of offsets");

  // The rows in front of the first bag, and behind the last, go to one more.
  Size count = sizes[0], numOffsets = getTensorType(offsets->value).getSize(0);
  Size numBags = numOffsets - hasLastOffset;
  Real bags{&e, numberBags(e, *offsets, count)};
  bags = (bags < 0)
             .select(bags.with(e.number(numBags)), bags)
             .clamp(0, static_cast<double>(numBags.getUpperBound()));
  sizes[0] = numBags + 1;
  Value sums = e.scatter(Update::Sum, e.broadcastTo(e.scalar(0), sizes),
                         e.unsqueeze(bags.value, 1), rows, 0);
  return e.slice(sums, 0, 0, numBags);
}

void aten::addEmbeddingConverters(ConverterTable &table) {
  table.startGroup("torch.ao embeddings");
  table.add({"quantized::embedding_byte"}, packedEmbedding);
  table.add({"quantized::embedding_bag_byte"}, packedBag);
}
