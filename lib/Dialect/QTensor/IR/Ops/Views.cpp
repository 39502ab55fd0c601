//===- Views.cpp - reshape, transpose, slice and broadcast ----------------===//

#include "OpSupport.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// reshape
//===----------------------------------------------------------------------===//

FailureOr<DimRule> ReshapeOp::getDimRule() {
  // reshape_c1
  QTensorType input = getInput().getType();
  if (input.getNumElements() != getType().getNumElements())
    return emitOpError() << "cannot turn shape " << input.getAxes() << " into "
                         << getType().getAxes();
  return getReshapeRule(input.getAxes(), getType().getAxes());
}

Grid ReshapeOp::inferGrid() { return getAlignedGrid(*this, 0); }

NDArray ReshapeOp::evaluate(OperandArrays arrays, const SymbolValues &symbols) {
  SmallVector<int64_t> shape = symbols.getShape(getType());
  return arrays[0]->reshape(shape);
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  // Skipping a reshape may keep an eps that it lost, but never loses one.
  if (auto producer = getInput().getDefiningOp<ReshapeOp>()) {
    getInputMutable().assign(producer.getInput());
    return ifSameType(*this, getInput()) ? getInput() : getResult();
  }
  if (ifSameType(*this, getInput()))
    return getInput();
  return foldMovement(*this, adaptor.getInput(), [&](const TypedArray &input) {
    return input.reshape(getType().getShape());
  });
}

//===----------------------------------------------------------------------===//
// transpose
//===----------------------------------------------------------------------===//

FailureOr<DimRule> TransposeOp::getDimRule() {
  // transpose_c1
  ArrayRef<Axis> axes = getInput().getType().getAxes();
  ArrayRef<int64_t> permutation = getPermutation();
  if (!std::ranges::is_permutation(
          permutation, llvm::to_vector(llvm::seq(std::ssize(axes)))))
    return emitOpError() << "needs a permutation of " << axes.size() << " axes";
  DimRule rule;
  for (Axis axis : axes)
    rule.addFactor(axis.size);
  rule.addAlignedOperand(axes);
  for (unsigned factor : permutation)
    rule.addResultAxis(factor);
  return rule;
}

Grid TransposeOp::inferGrid() { return getAlignedGrid(*this, 0); }

NDArray TransposeOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  return arrays[0]->transpose(getPermutation());
}

void TransposeOp::shiftAxes(int64_t count) {
  SmallVector<int64_t> permutation = llvm::to_vector(llvm::seq(count));
  for (int64_t axis : getPermutation())
    permutation.push_back(axis + count);
  setPermutation(permutation);
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (auto producer = getInput().getDefiningOp<TransposeOp>()) {
    setPermutation(
        applyPermutation(producer.getPermutation(), getPermutation()));
    getInputMutable().assign(producer.getInput());
    return getResult();
  }
  if (isIdentityPermutation(getPermutation()) && ifSameType(*this, getInput()))
    return getInput();
  return foldMovement(*this, adaptor.getInput(), [&](const TypedArray &input) {
    return input.transpose(getPermutation());
  });
}

//===----------------------------------------------------------------------===//
// slice
//===----------------------------------------------------------------------===//

bool SliceOp::isStatic() {
  return getStart().isStatic() && getCount().isStatic() &&
         getInput().getType().getSize(getAxis()).isStatic();
}

/// Returns a size that is negative unless the slice lies within its axis.
static std::optional<Size> getRoomAfter(SliceOp op) {
  std::optional<Size> rest = op.getInput()
                                 .getType()
                                 .getSize(op.getAxis())
                                 .getRoomBeyond(op.getStart());
  return rest ? rest->ceilDiv(std::min(op.getStep(), kMaxElements))
                    .getRoomBeyond(op.getCount())
              : rest;
}

FailureOr<DimRule> SliceOp::getDimRule() {
  // slice_c1
  if (failed(verifyHasAxis(*this, getInput(), getAxis())))
    return failure();
  // slice_c2
  auto isWithin = [](Size size, int64_t least) {
    return size.getFactor() >= least && size.getUpperBound() <= kMaxElements;
  };
  if (!isWithin(getStart(), 0) || !isWithin(getCount(), 1))
    return emitOpError("needs a start from 0 and a count from 1, within the "
                       "limit of a tensor");
  // A builder asks for the rule before the attribute has been verified.
  if (getStep() < 1)
    return emitOpError("needs a step from 1");
  // slice_c3
  QTensorType input = getInput().getType();
  std::optional<Size> room = getRoomAfter(*this);
  if (!room || room->getUpperBound() < 0)
    return emitOpError() << (isStatic() ? "reads" : "may read")
                         << " past the end of an axis of size "
                         << input.getSize(getAxis()) << ": it takes "
                         << getCount() << " from position " << getStart();
  SmallVector<Axis> axes(input.getAxes());
  axes[getAxis()] = {getCount()};
  DimRule rule = DimRule::forResult(axes);
  rule.addAlignedOperand(axes)[getAxis()].access = AxisAccess::Remapped;
  rule.minimums = {{getStart(), 0}, {*room, 0}};
  return rule;
}

Grid SliceOp::inferGrid() {
  return getAlignedGrid(
      *this, 0, [&](const NDArray &steps) -> std::optional<NDArray> {
        if (!isStatic())
          return std::nullopt;
        SmallVector<int64_t> shape(steps.getShape());
        shape[getAxis()] = getCount().getStatic();
        return steps.gather(shape,
                            SmallVector<int64_t>(shape.size(), getStep()),
                            getStart().getStatic());
      });
}

NDArray SliceOp::evaluate(OperandArrays arrays, const SymbolValues &symbols) {
  int64_t axis = getAxis(), step = getStep();
  int64_t start = symbols.evaluate(getStart());
  return NDArray::tabulate(symbols.getShape(getType()), [&](Index index) {
    SmallVector<int64_t> source(index);
    source[axis] = start + index[axis] * step;
    return arrays[0]->at(source);
  });
}

void SliceOp::shiftAxes(int64_t count) { setAxis(getAxis() + count); }

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  if (ifSameType(*this, getInput()))
    return getInput();
  return foldMovement(
      *this, isStatic() ? adaptor.getInput() : nullptr,
      [&](const TypedArray &input) {
        SmallVector<int64_t> strides = computeStrides(input.getShape());
        int64_t offset = getStart().getStatic() * strides[getAxis()];
        strides[getAxis()] *= getCount() == 1 ? 1 : getStep();
        return input.gather(getType().getShape(), strides, offset);
      });
}

/// Merges two static slices of one axis. A dynamic one bounds the sizes that
/// its function takes, and so must stay.
LogicalResult SliceOp::canonicalize(SliceOp op, PatternRewriter &rewriter) {
  auto inner = op.getInput().getDefiningOp<SliceOp>();
  if (!inner || inner.getAxis() != op.getAxis() || !inner.isStatic() ||
      !op.isStatic())
    return failure();
  rewriter.replaceOpWithNewOp<SliceOp>(
      op, op.getType(), inner.getInput(), op.getAxis(),
      inner.getStart() + op.getStart() * inner.getStep(), op.getCount(),
      op.getCount() == 1 ? 1 : op.getStep() * inner.getStep());
  return success();
}

//===----------------------------------------------------------------------===//
// broadcast
//===----------------------------------------------------------------------===//

FailureOr<DimRule> BroadcastOp::getDimRule() {
  FailureOr<SmallVector<Axis>> axes =
      broadcastAxes(*this, getType().getAxes(), getInput());
  if (failed(axes))
    return failure();
  DimRule rule = DimRule::forResult(*axes);
  rule.addAlignedOperand(getInput().getType().getAxes());
  return rule;
}

Grid BroadcastOp::inferGrid() { return getAlignedGrid(*this, 0); }

NDArray BroadcastOp::evaluate(OperandArrays arrays,
                              const SymbolValues &symbols) {
  SmallVector<int64_t> shape = symbols.getShape(getType());
  return arrays[0]->broadcastTo(shape);
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  return ifSameType(*this, getInput());
}

LogicalResult BroadcastOp::canonicalize(BroadcastOp op,
                                        PatternRewriter &rewriter) {
  return skipRepetition(op, rewriter);
}
