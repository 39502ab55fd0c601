//===- BlockedWeights.cpp - A quantized matrix, block by block ------------===//

#include "BlockedWeights.h"

#include "../Weights.h"
#include "BlockedTensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the counts of `matrix`, and steps of the same two axes.
static std::optional<BlockedWeights> readAsStored(Value matrix, int64_t axis) {
  SmallVector<int64_t> shape = getTensorType(matrix).getShape();
  if (auto blocked = BlockedTensor::matchSteps(matrix, axis)) {
    std::optional<NDArray> steps = getConstantElements(blocked->parameters);
    std::optional<TypedArray> counts =
        steps ? evaluateWeights(blocked->counts) : std::nullopt;
    if (!counts)
      return std::nullopt;
    SmallVector<int64_t> blocks = shape;
    blocks[axis] /= blocked->getBlockSize();
    NDArray all = steps->broadcastTo(llvm::map_to_vector(
        blocked->getParameterSizes(), std::mem_fn(&Size::getStatic)));
    return BlockedWeights{counts->reshape(shape), all.reshape(blocks)};
  }
  Grid grid = getGrid(matrix);
  if (!grid || grid.eps.getSteps(2).getShape()[axis] != 1)
    return std::nullopt;
  std::optional<TypedArray> counts = evaluateWeights(matrix);
  if (!counts)
    return std::nullopt;
  return BlockedWeights{*counts, grid.eps.getSteps(2).roundToF32()};
}

std::optional<BlockedWeights> BlockedWeights::read(Value matrix, int64_t axis) {
  QTensorType type = getTensorType(matrix);
  if (type.getRank() != 2 || type.hasCodes() ||
      !type.getNumElements().isStatic() || type.getNumElements() == 0)
    return std::nullopt;
  while (auto transpose = matrix.getDefiningOp<TransposeOp>()) {
    axis = transpose.getPermutation()[axis];
    matrix = transpose.getInput();
  }
  std::optional<BlockedWeights> weights = readAsStored(matrix, axis);
  if (!weights)
    return std::nullopt;
  auto &[counts, steps] = *weights;
  if (axis == 0) {
    counts = counts.transpose({1, 0});
    steps = steps.transpose({1, 0});
  }
  int64_t blocks = steps.getShape()[1];
  return BlockedWeights{counts.reshape({counts.getShape()[0], blocks,
                                        counts.getShape()[1] / blocks}),
                        steps.reshape({steps.getShape()[0], blocks, 1})};
}

BlockedWeights BlockedWeights::cut(int64_t size) const {
  int64_t parts = getBlockSize() / size, blocks = getNumBlocks() * parts;
  int64_t rows = steps.getShape()[0];
  return {counts.reshape({counts.getShape()[0], blocks, size}),
          getNumBlocks() == 1 ? steps
                              : steps.broadcastTo({rows, getNumBlocks(), parts})
                                    .reshape({rows, blocks, 1})};
}

NDArray BlockedWeights::sumRows() const {
  NDArray sums({counts.getShape()[0]});
  counts.forEachChunk(
      getBlockSize(), [&](int64_t first, MutableArrayRef<double> chunk) {
        int64_t block = first / getBlockSize(), row = block / getNumBlocks();
        sums.at(row) += std::reduce(chunk.begin(), chunk.end()) *
                        steps.at({row, block % getNumBlocks(), 0});
      });
  return sums;
}

std::optional<UnsignedCodes> UnsignedCodes::of(const TypedArray &counts) {
  constexpr double kLargestNibble = 15, kLargestCount = 1 << 24;
  ArrayRef<int64_t> shape = counts.getShape();
  NDArray least =
      NDArray::scalar(3, HUGE_VAL).broadcastTo({shape[0], shape[1], 1});
  NDArray greatest = least * NDArray::scalar(3, -1);
  counts.forEachChunk(shape[2],
                      [&](int64_t first, MutableArrayRef<double> chunk) {
                        double &low = least.getValues()[first / shape[2]];
                        double &high = greatest.getValues()[first / shape[2]];
                        for (double count : chunk) {
                          low = std::min(low, count);
                          high = std::max(high, count);
                        }
                      });
  double lowest = least.getBounds().first;
  double span = greatest.getBounds().second - lowest;
  double blockSpan = (greatest - least).getBounds().second;
  if (blockSpan > UINT8_MAX || std::max(-lowest, lowest + span) > kLargestCount)
    return std::nullopt;
  bool isShared =
      span <= (blockSpan <= kLargestNibble ? kLargestNibble : UINT8_MAX);
  NDArray zeroPoints =
      (isShared ? NDArray::scalar(3, lowest) : least).map(std::negate<>());
  auto byte = IntegerType::get(counts.getElementType().getContext(), 8,
                               IntegerType::Unsigned);
  return UnsignedCodes{counts.zip(zeroPoints, byte, std::plus<>()), zeroPoints,
                       std::llrint(isShared ? span : blockSpan)};
}
