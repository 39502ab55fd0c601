//===- BlockedTensor.cpp - A tensor with a number for each block ----------===//

#include "BlockedTensor.h"

#include "../Views.h"

using namespace mlir;
using namespace mlir::qtensor;

Value qtensor::getUnreshaped(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

/// Returns the axis of `counts` that becomes the innermost part of `axis`.
static std::optional<int64_t> findBlockAxis(Value counts, Value tensor,
                                            int64_t axis) {
  SmallVector<Size> own = getTensorType(counts).getSizes(),
                    sizes = getTensorType(tensor).getSizes();
  Size inner = getProduct(ArrayRef(sizes).drop_front(axis + 1));
  for (auto [index, size] : llvm::enumerate(own))
    if (size.isStatic() && size.getStatic() > 1 && sizes[axis].divide(size) &&
        getProduct(ArrayRef(own).drop_front(index + 1)) == inner)
      return index;
  return std::nullopt;
}

template <typename... OpTys>
static std::optional<BlockedTensor> match(Value tensor, int64_t axis) {
  Operation *op = getUnreshaped(tensor).getDefiningOp();
  if (!isa_and_present<OpTys...>(op))
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    Value counts = op->getOperand(side), parameters = op->getOperand(1 - side);
    if (!getGrid(counts).hasUnitSteps() || !isBroadcast(parameters, counts))
      continue;
    std::optional<int64_t> blockAxis = findBlockAxis(counts, tensor, axis);
    if (blockAxis && getTensorType(parameters).getSize(*blockAxis) == 1)
      return BlockedTensor{counts, parameters, *blockAxis};
  }
  return std::nullopt;
}

std::optional<BlockedTensor> BlockedTensor::matchSteps(Value tensor,
                                                       int64_t axis) {
  return match<MulOp, ScaleOp>(tensor, axis);
}

std::optional<BlockedTensor> BlockedTensor::matchOffsets(Value tensor,
                                                         int64_t axis) {
  return match<AddOp>(tensor, axis);
}

SmallVector<Size> BlockedTensor::getParameterSizes(int64_t parts) const {
  SmallVector<Size> sizes = getTensorType(counts).getSizes();
  sizes[blockAxis] = parts;
  return sizes;
}
