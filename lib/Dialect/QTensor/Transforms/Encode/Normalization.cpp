//===- Normalization.cpp - What a model first does to an input ------------===//

#include "Normalization.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the constant with which the owner of `use` scales or shifts it.
static std::optional<NDArray> matchConstant(OpOperand &use) {
  Operation *op = use.getOwner();
  bool isDivisor = isa<DivOp>(op) && use.getOperandNumber() == 1;
  if (!hasAnyTrait<IsArithmetic>(op) || isDivisor ||
      getTensorType(op->getResult(0)).getSizes() !=
          getTensorType(use.get()).getSizes())
    return std::nullopt;
  std::optional<NDArray> constant =
      getConstantElements(op->getOperand(1 - use.getOperandNumber()));
  return constant && constant->isFinite() &&
                 (isa<AddOp>(op) ||
                  !llvm::is_contained(constant->getValues(), 0))
             ? constant
             : std::nullopt;
}

/// Returns `values`, which broadcast over the result of `views`, for their
/// input.
static NDArray undoViews(NDArray values, ArrayRef<Operation *> views) {
  for (Operation *view : llvm::reverse(views)) {
    if (auto transpose = dyn_cast<TransposeOp>(view))
      values =
          values.transpose(invertPermutationVector(transpose.getPermutation()));
    else
      values = values.broadcastTo(getTensorType(view->getResult(0)).getShape())
                   .reshape(getTensorType(view->getOperand(0)).getShape());
  }
  return values.unbroadcast();
}

Normalization Normalization::takeFrom(BlockArgument input) {
  QTensorType type = getTensorType(input);
  Normalization soFar{NDArray::scalar(type.getRank(), 1),
                      NDArray::scalar(type.getRank(), 0)};
  Normalization taken = soFar;
  SmallVector<Operation *> views;
  SmallVector<OpOperand *> steps;
  size_t numTaken = 0;
  for (Value value = input; value.hasOneUse();
       value = value.user_begin()->getResult(0)) {
    OpOperand &use = *value.use_begin();
    Operation *op = use.getOwner();
    if (isa<TransposeOp>(op) ||
        (isa<ReshapeOp>(op) && type.getNumElements().isStatic())) {
      views.push_back(op);
      continue;
    }
    std::optional<NDArray> constant = matchConstant(use);
    if (!constant)
      break;
    NDArray own = undoViews(*constant, views);
    if (isa<AddOp>(op))
      soFar.shifts = soFar.shifts + own;
    else if (isa<MulOp>(op))
      soFar = {soFar.scales * own, soFar.shifts * own};
    else
      soFar = {soFar.scales / own, soFar.shifts / own};
    steps.push_back(&use);
    if (own.size() != 1 || (!isa<AddOp>(op) && own.getBounds().first < 0))
      std::tie(taken, numTaken) = std::pair(soFar, steps.size());
  }
  for (OpOperand *step : llvm::reverse(ArrayRef(steps).take_front(numTaken))) {
    step->getOwner()->replaceAllUsesWith(ValueRange(step->get()));
    step->getOwner()->erase();
  }
  return taken;
}
