//===- QTensorTraits.cpp - What passes ask of an op -----------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

#include "qtensor/Dialect/QTensor/IR/QTensorInterfaces.cpp.inc"

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

LogicalResult qtensor::detail::verifyInferredAxes(Operation *op) {
  FailureOr<SmallVector<Axis>> axes =
      cast<InferAxesOpInterface>(op).inferAxes();
  if (failed(axes))
    return failure();
  ArrayRef<Axis> declared = getTensorType(op->getResult(0)).getAxes();
  if (!llvm::equal(*axes, declared,
                   [](Axis lhs, Axis rhs) { return lhs.size == rhs.size; }))
    return op->emitOpError() << "gives shape " << ArrayRef(*axes)
                             << ", but its result has " << declared;
  return success();
}

LogicalResult qtensor::detail::verifySameStorage(Operation *op) {
  QTensorType result = getTensorType(op->getResult(0));
  for (OpOperand &operand : getCopiedOperands(op)) {
    if (!getTensorType(operand.get()).isStoredLike(result))
      return op->emitOpError("needs operands and a result of one element type "
                             "and, for codes, one zero point");
  }
  return success();
}

LogicalResult qtensor::detail::verifyAllRealsOrAllCodes(Operation *op) {
  QTensorType result = getTensorType(op->getResult(0));
  auto matchesResult = [&](Value value) {
    QTensorType type = getTensorType(value);
    return result.hasCodes() ? type.hasCodes() : type.getElementType().isF32();
  };
  if (!matchesResult(op->getResult(0)) ||
      !llvm::all_of(op->getOperands(), matchesResult))
    return op->emitOpError("needs operands and a result that are all f32 or "
                           "all codes");
  return success();
}

//===----------------------------------------------------------------------===//
// What the interfaces answer by default
//===----------------------------------------------------------------------===//

MutableArrayRef<OpOperand>
qtensor::detail::getCopiedOperandsByTraits(Operation *op) {
  return op->hasTrait<CopiesElements>() ? op->getOpOperands()
                                        : MutableArrayRef<OpOperand>();
}

Homogeneity qtensor::detail::getHomogeneityByTraits(Operation *op) {
  if (hasAnyTrait<IsLinear, IsBilinear>(op))
    return {op->getOpOperands(), op->hasTrait<IsBilinear>()};
  return {getCopiedOperands(op), /*isPerOperand=*/false,
          op->hasTrait<IsLimit>()};
}

NDArray qtensor::detail::roundToStorage(const NDArray &values,
                                        QTensorType type) {
  // Adding zero drops the sign of a zero, which an integer does not have.
  if (type.hasCodes())
    return values.map([](double n) { return n + 0.0; });
  return type.getElementType().isF32() ? values.roundToF32() : values;
}

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

MutableArrayRef<OpOperand> qtensor::getCopiedOperands(Operation *op) {
  auto algebra = dyn_cast<AlgebraOpInterface>(op);
  return algebra ? algebra.getCopiedOperands() : MutableArrayRef<OpOperand>();
}

bool qtensor::isCopied(OpOperand &use) {
  return llvm::is_contained(
      llvm::make_pointer_range(getCopiedOperands(use.getOwner())), &use);
}

bool qtensor::isPointwise(Operation *op) {
  return isa_and_present<PointwiseOpInterface>(op) &&
         getTensorType(op->getResult(0)).getElementType().isF32();
}

bool qtensor::isSum(Operation *op) {
  return hasAnyTrait<IsPooling>(op) &&
         !cast<AlgebraOpInterface>(op).getHomogeneity().needsPositiveFactor;
}

Grid qtensor::applyEpsLaw(Operation *op) {
  auto law = dyn_cast<EpsLawOpInterface>(op);
  return law ? law.inferGrid() : Grid::none();
}

bool qtensor::hasLabelOps(Operation *root) {
  return root
      ->walk([](Operation *op) {
        return hasAnyTrait<UsesNames, UsesDims>(op) ? WalkResult::interrupt()
                                                    : WalkResult::advance();
      })
      .wasInterrupted();
}
