//===- Folders.cpp - Folders and canonicalizations of qtensor ops ---------===//
//
// Nothing here folds through a quantizer, whose eps later passes still need.
//
//===----------------------------------------------------------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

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
  if (!elements || !type.getNumElements().isStatic())
    return {};
  return move(NDArray::fromAttr(elements)).toAttr(type.getElementType());
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

OpFoldResult ClampOp::fold(FoldAdaptor) {
  if (!getMin() && !getMax() && getInput().getType() == getType())
    return getInput();
  return {};
}

/// Lets an elementwise op read through a broadcast that it would do anyway.
static OpFoldResult skipBroadcast(Operation *op) {
  SmallVector<Size> sizes = getTensorType(op->getResult(0)).getSizes();
  for (unsigned side : {0, 1}) {
    auto broadcast = op->getOperand(side).getDefiningOp<BroadcastOp>();
    if (broadcast &&
        getTensorType(op->getOperand(1 - side)).getSizes() == sizes) {
      op->setOperand(side, broadcast.getInput());
      return op->getResult(0);
    }
  }
  return {};
}

OpFoldResult AddOp::fold(FoldAdaptor) { return skipBroadcast(*this); }

OpFoldResult MulOp::fold(FoldAdaptor) { return skipBroadcast(*this); }

OpFoldResult ReinterpretOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  return adaptor.getInput();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : Value();
}

OpFoldResult GatherOp::fold(FoldAdaptor adaptor) {
  auto positions = dyn_cast_if_present<ElementsAttr>(adaptor.getIndices());
  if (!positions || !getIndices().getType().hasCodes() ||
      getGrid(getIndices()).zeroPoint != 0)
    return {};
  return foldMovement(*this, /*isIdentity=*/false, adaptor.getInput(),
                      [&](const NDArray &input) {
                        return input.take(getAxis(),
                                          NDArray::fromAttr(positions));
                      });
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
      *this, /*isIdentity=*/true, isStatic() ? adaptor.getInput() : nullptr,
      [&](const NDArray &input) {
        SmallVector<int64_t> strides = computeStrides(input.getShape());
        int64_t offset = getStart().getStatic() * strides[getAxis()];
        strides[getAxis()] *= getCount() == 1 ? 1 : getStep();
        return input.gather(getType().getShape(), strides, offset);
      });
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  if (getInputs().size() == 1 && getInputs().front().getType() == getType())
    return getInputs().front();
  if (!getType().getNumElements().isStatic())
    return {};
  SmallVector<NDArray> parts;
  for (Value input : getInputs()) {
    // Folding floats would erase the eps that one of them may be declared with.
    std::optional<NDArray> part = getUnbroadcastElements(input);
    if (!part || (getGrid(input) && !getType().hasCodes()))
      return {};
    parts.push_back(part->broadcastTo(getTensorType(input).getShape()));
  }
  return NDArray::concat(parts, getAxis()).toAttr(getType().getElementType());
}

LogicalResult FailIfOp::canonicalize(FailIfOp op, PatternRewriter &rewriter) {
  if (op.canFail())
    return failure();
  rewriter.eraseOp(op);
  return success();
}

/// Merges a rescale that only clamps into the rescale that feeds it, which is
/// how a relu6 after a quantizer ends up in that quantizer's bounds.
LogicalResult RescaleOp::canonicalize(RescaleOp op, PatternRewriter &rewriter) {
  auto producer = op.getInputs().front().getDefiningOp<RescaleOp>();
  if (op.getInputs().size() != 1 || !op.getType().hasCodes() || !producer ||
      !producer->hasOneUse() ||
      producer.getType().getSizes() != op.getType().getSizes())
    return failure();
  auto isSplatOf = [&](Value value, int64_t expected) {
    std::optional<NDArray> elements = getConstantElements(value);
    int bits = op.isFixedPoint() ? getFractionBits(value) : 0;
    return elements && elements->getSplatValue() == std::ldexp(expected, bits);
  };
  if (!isSplatOf(op.getMultipliers().front(), 1) ||
      !isSplatOf(op.getOffset(), op.getShift()) ||
      !producer.getType().getGrid().range.contains(
          op.getType().getGrid().range))
    return failure();
  rewriter.replaceOpWithNewOp<RescaleOp>(
      op, op.getType(), producer.getInputs(), producer.getMultipliers(),
      producer.getOffset(), producer.getShift(), producer.getRounding());
  return success();
}
