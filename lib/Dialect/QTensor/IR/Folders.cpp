//===- Folders.cpp - Folders and canonicalizations of qtensor ops ---------===//
//
// Nothing here folds through a quantizer, whose eps later passes still need.
//
//===----------------------------------------------------------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Folds an op that only moves the elements of its one operand.
static OpFoldResult foldMovement(Operation *op, bool isIdentity,
                                 Attribute operand,
                                 function_ref<NDArray(const NDArray &)> move) {
  QTensorType type = getTensorType(op->getResult(0));
  if (isIdentity && op->getOperand(0).getType() == type)
    return op->getOperand(0);
  auto elements = dyn_cast_if_present<ElementsAttr>(operand);
  if (!elements)
    return {};
  return move(NDArray::fromAttr(elements)).toAttr(type.getElementType());
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

OpFoldResult ClampOp::fold(FoldAdaptor) {
  if (!getMin() && !getMax() && getInput().getType() == getType())
    return getInput();
  return {};
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  // Skipping a reshape may keep an eps that it lost, but never loses one.
  if (auto producer = getInput().getDefiningOp<ReshapeOp>()) {
    getInputMutable().assign(producer.getInput());
    return getInput().getType() == getType() ? getInput() : getResult();
  }
  return foldMovement(*this, /*isIdentity=*/true, adaptor.getInput(),
                      [&](const NDArray &input) {
                        return input.reshape(getType().getShape());
                      });
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (auto producer = getInput().getDefiningOp<TransposeOp>()) {
    setPermutation(
        applyPermutation(producer.getPermutation(), getPermutation()));
    getInputMutable().assign(producer.getInput());
    return getResult();
  }
  return foldMovement(
      *this, isIdentityPermutation(getPermutation()), adaptor.getInput(),
      [&](const NDArray &input) { return input.transpose(getPermutation()); });
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  return foldMovement(
      *this, /*isIdentity=*/true, adaptor.getInput(),
      [&](const NDArray &input) {
        SmallVector<int64_t> strides = computeStrides(input.getShape());
        int64_t offset = getStart() * strides[getAxis()];
        strides[getAxis()] *= getCount() == 1 ? 1 : getStep();
        return input.gather(getType().getShape(), strides, offset);
      });
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  if (getInputs().size() == 1 && getInputs().front().getType() == getType())
    return getInputs().front();
  return {};
}

/// Merges a rescale that only clamps into the rescale that feeds it, which is
/// how a relu6 after a quantizer ends up in that quantizer's bounds.
LogicalResult RescaleOp::canonicalize(RescaleOp op, PatternRewriter &rewriter) {
  auto producer = op.getInputs().front().getDefiningOp<RescaleOp>();
  if (op.getInputs().size() != 1 || !op.getType().hasCodes() || !producer ||
      !producer->hasOneUse() ||
      producer.getType().getSizes() != op.getType().getSizes())
    return failure();
  auto isSplatOf = [](Value value, int64_t expected) {
    std::optional<NDArray> elements = getConstantElements(value);
    return elements && elements->getSplatValue() == expected;
  };
  if (!isSplatOf(op.getMultipliers().front(), 1) ||
      !isSplatOf(op.getOffset(), op.getShift()) ||
      !producer.getType().getGrid().range.contains(
          op.getType().getGrid().range))
    return failure();
  rewriter.replaceOpWithNewOp<RescaleOp>(
      op, op.getType(), producer.getInputs(), producer.getMultipliers(),
      producer.getOffset(), producer.getShift());
  return success();
}
