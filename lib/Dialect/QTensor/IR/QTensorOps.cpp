//===- QTensorOps.cpp - Builders and verifiers of qtensor ops -------------===//
//
// Shapes are checked by the rules in DimRules.cpp. What is left is here.
//
//===----------------------------------------------------------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

#include "qtensor/Dialect/QTensor/IR/QTensorInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "qtensor/Dialect/QTensor/IR/QTensorOps.cpp.inc"

std::optional<NDArray> qtensor::getConstantElements(Value value) {
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return NDArray::fromAttr(constant.getValue());
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Traits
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
  for (Value operand : op->getOperands()) {
    QTensorType type = getTensorType(operand);
    if (type.getElementType() != result.getElementType() ||
        (type.hasCodes() &&
         type.getGrid().zeroPoint != result.getGrid().zeroPoint))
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
// Ops
//===----------------------------------------------------------------------===//

void ConstantOp::build(OpBuilder &builder, OperationState &state,
                       const NDArray &values, Type elementType, Grid grid) {
  build(builder, state,
        QTensorType::get(getUnnamedAxes(values.getShape()), elementType, grid),
        values.toAttr(elementType));
}

LogicalResult ConstantOp::verify() {
  ShapedType stored = getValue().getShapedType();
  if (stored.getShape() != ArrayRef(getType().getShape()) ||
      stored.getElementType() != getType().getElementType())
    return emitOpError() << "holds a " << stored
                         << ", which does not match its result";
  return NDArray::verifyAttr(getValue(), [&] { return emitOpError(); });
}

LogicalResult QuantizeOp::verify() {
  QTensorType type = getType();
  if (type.getElementType().isF64())
    return emitOpError("gives f32 or codes, not f64");
  std::optional<int64_t> axis = getQuantizer().getAxis();
  int64_t numScales = getQuantizer().getScales().size();
  if (axis && (*axis < 0 || *axis >= type.getRank() ||
               type.getSize(*axis) != numScales))
    return emitOpError() << "has " << numScales << " scales along axis "
                         << *axis << ", but the shape is " << type.getAxes();
  return success();
}

LogicalResult RescaleOp::verify() {
  if (getInputs().empty() || getInputs().size() != getMultipliers().size())
    return emitOpError("needs one multiplier for each of one or more inputs");
  if (!isa<FloatType>(getSumType()) ||
      !llvm::all_of(getMultipliers(), [&](Value multiplier) {
        return getTensorType(multiplier).getElementType() == getSumType();
      }))
    return emitOpError("needs multipliers and an offset of one float type");
  if (getType().getElementType().isF64())
    return emitOpError("gives f32 or codes, not f64");
  if (!getType().hasCodes())
    return getShift() == 0 ? success()
                           : emitOpError("cannot shift a float result");
  // The bounds must be exact in the sum's type, or the clamp would be off.
  int64_t limit = getSumType().isF32() ? 1 << 24 : 2 * Interval::kLimit;
  Interval exact{-limit, limit};
  if (!exact.contains({getShift(), getShift()}) ||
      !exact.contains(getType().getGrid().range.shiftBy(getShift())))
    return emitOpError() << "has a shifted range that " << getSumType()
                         << " cannot hold exactly";
  return success();
}

std::pair<double, double> ClampOp::getBounds() {
  return {getMin() ? getMinAttr().getValueAsDouble() : -HUGE_VAL,
          getMax() ? getMaxAttr().getValueAsDouble() : HUGE_VAL};
}

LogicalResult ClampOp::verify() {
  auto [min, max] = getBounds();
  if (!(min <= max))
    return emitOpError("needs bounds that are numbers, with min <= max");
  return success();
}

LogicalResult PoolOp::verify() {
  if (getKind() == PoolKind::Max)
    return qtensor::detail::verifySameStorage(*this);
  return success();
}

LogicalResult ReshapeOp::verify() {
  QTensorType input = getInput().getType();
  if (input.getNumElements() != getType().getNumElements())
    return emitOpError() << "cannot turn shape " << input.getAxes() << " into "
                         << getType().getAxes();
  return success();
}
