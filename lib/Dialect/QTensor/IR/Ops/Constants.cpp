//===- Constants.cpp - constant and iota ----------------------------------===//

#include "OpSupport.h"

#include "../OpSyntax.h"

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// constant
//===----------------------------------------------------------------------===//

void ConstantOp::build(OpBuilder &builder, OperationState &state,
                       const TypedArray &elements, Grid grid) {
  build(builder, state,
        QTensorType::get(getUnnamedAxes(elements.getShape()),
                         elements.getElementType(), grid),
        elements.toAttr());
}

void ConstantOp::build(OpBuilder &builder, OperationState &state,
                       const NDArray &values, Type elementType, Grid grid) {
  build(builder, state, values.narrow(elementType), grid);
}

ParseResult qtensor::parseConstantType(OpAsmParser &parser, ElementsAttr value,
                                       Type &type) {
  SMLoc loc = parser.getNameLoc();
  if (succeeded(parser.parseOptionalArrow()))
    return parser.parseType(type);
  SmallVector<Axis> axes = getUnnamedAxes(value.getShapedType().getShape());
  type = parser.getChecked<QTensorType>(
      loc, parser.getContext(), ArrayRef(axes), value.getElementType(), Grid());
  return success(static_cast<bool>(type));
}

void qtensor::printConstantType(OpAsmPrinter &printer, Operation *,
                                ElementsAttr, Type type) {
  auto tensor = cast<QTensorType>(type);
  if (tensor.getGrid().isInferred ||
      llvm::any_of(tensor.getAxes(), std::mem_fn(&Axis::name)))
    printer << " -> " << type;
}

FailureOr<DimRule> ConstantOp::getDimRule() {
  return DimRule::forResult(getType().getAxes());
}

Grid ConstantOp::inferGrid() {
  Grid declared = getType().getGrid();
  if (!declared)
    return Grid::none();
  if (!getType().hasCodes()) {
    std::optional<Interval> range =
        locateOnGrid(NDArray::fromAttr(getValue()), declared.eps);
    return range ? Grid::get(declared.eps, *range) : Grid::none();
  }
  auto [low, high] = TypedArray::fromAttr(getValue()).getBounds();
  if (std::max(-low, high) > Interval::kLimit)
    return Grid::none();
  Interval codes{static_cast<int64_t>(low), static_cast<int64_t>(high)};
  return Grid::get(declared.eps, codes.shiftBy(-declared.zeroPoint),
                   declared.zeroPoint);
}

NDArray ConstantOp::evaluate(OperandArrays, const SymbolValues &) {
  NDArray stored = NDArray::fromAttr(getValue());
  if (!getType().hasCodes())
    return stored;
  auto zeroPoint = static_cast<double>(getGrid(*this).zeroPoint);
  return stored.map([&](double code) { return code - zeroPoint; });
}

LogicalResult ConstantOp::verify() {
  // constant_c1, constant_c2
  ShapedType stored = getValue().getShapedType();
  if (stored.getShape() != ArrayRef(getType().getShape()) ||
      stored.getElementType() != getType().getElementType())
    return emitOpError() << "holds a " << stored
                         << ", which does not match its result";
  return TypedArray::verifyAttr(getValue(), [&] { return emitOpError(); });
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

//===----------------------------------------------------------------------===//
// iota
//===----------------------------------------------------------------------===//

FailureOr<DimRule> IotaOp::getDimRule() {
  DimRule rule = DimRule::forResult(getType().getAxes());
  rule.minimums.push_back({getStart(), 0});
  return rule;
}

Grid IotaOp::inferGrid() {
  int64_t last = std::min(getStart().getUpperBound(), Interval::kLimit) +
                 getType().getNumElements().getUpperBound() - 1;
  return Grid::get(EpsAttr::getPerTensor(getContext(), 1),
                   {getStart().isStatic() ? getStart().getStatic() : 0, last});
}

NDArray IotaOp::evaluate(OperandArrays, const SymbolValues &symbols) {
  int64_t start = symbols.evaluate(getStart());
  return NDArray::tabulate(symbols.getShape(getType()), [&](Index index) {
    return static_cast<double>(start + index.front());
  });
}

LogicalResult IotaOp::verify() {
  // iota_c1
  if (getType().getRank() != 1 || getStart().getFactor() < 0 ||
      !holdsPositions(*this, inferGrid()))
    return emitOpError("must give one axis of codes, with eps 1, no zero point "
                       "and a range that holds them");
  return success();
}

//===----------------------------------------------------------------------===//
// Reading constants
//===----------------------------------------------------------------------===//

std::optional<TypedArray> qtensor::getConstantArray(Value value) {
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return TypedArray::fromAttr(constant.getValue());
  return std::nullopt;
}

std::optional<NDArray> qtensor::getConstantElements(Value value) {
  std::optional<TypedArray> elements = getConstantArray(value);
  return elements ? std::optional(NDArray::widen(*elements)) : std::nullopt;
}

std::optional<TypedArray> qtensor::getUnbroadcastArray(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<BroadcastOp>(op))
    return getUnbroadcastArray(op->getOperand(0));
  if (!hasAnyTrait<IsView>(op))
    return getConstantArray(value);
  // Any view of one repeated number is that number.
  std::optional<TypedArray> viewed = getUnbroadcastArray(op->getOperand(0));
  if (!viewed || viewed->size() != 1)
    return std::nullopt;
  return viewed->reshape(
      SmallVector<int64_t>(getTensorType(value).getRank(), 1));
}

std::optional<NDArray> qtensor::getUnbroadcastElements(Value value) {
  std::optional<TypedArray> elements = getUnbroadcastArray(value);
  return elements ? std::optional(NDArray::widen(*elements)) : std::nullopt;
}

std::optional<double> qtensor::getSplatValue(Value value) {
  std::optional<TypedArray> elements = getUnbroadcastArray(value);
  if (!elements)
    return std::nullopt;
  double first = (*elements)[0];
  bool isSplat = elements->size() == 1 ||
                 elements->allOf([&](double other) { return other == first; });
  return isSplat ? std::optional(first) : std::nullopt;
}

std::optional<TypedArray> qtensor::getConstantCounts(Value value) {
  if (auto quantize = value.getDefiningOp<QuantizeOp>()) {
    std::optional<TypedArray> reals = getConstantArray(quantize.getInput());
    return reals ? std::optional(quantize.getQuantizer().quantize(*reals))
                 : std::nullopt;
  }
  if (auto dequantize = value.getDefiningOp<DequantizeOp>())
    value = dequantize.getInput();
  if (!getTensorType(value).hasCodes() || getGrid(value).zeroPoint != 0)
    return std::nullopt;
  return getConstantArray(value);
}
