//===- QTensorTypes.cpp - Types of the qtensor dialect --------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;

#define GET_TYPEDEF_CLASSES
#include "qtensor/Dialect/QTensor/IR/QTensorTypes.cpp.inc"

void QTensorDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "qtensor/Dialect/QTensor/IR/QTensorTypes.cpp.inc"
      >();
}

SmallVector<Size> QTensorType::getSizes() const {
  return llvm::map_to_vector(getAxes(), [](Axis axis) { return axis.size; });
}

Size QTensorType::getNumElements() const { return getProduct(getSizes()); }

SmallVector<int64_t> QTensorType::getShape() const {
  return llvm::map_to_vector(
      getAxes(), [](Axis axis) { return axis.size.getStaticOrDynamic(); });
}

RankedTensorType QTensorType::getBuiltinType() const {
  Type element = getElementType();
  if (hasCodes())
    element = IntegerType::get(getContext(), element.getIntOrFloatBitWidth());
  return RankedTensorType::get(getShape(), element);
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

static LogicalResult verifyGrid(function_ref<InFlightDiagnostic()> emitError,
                                ArrayRef<Axis> axes, Grid grid) {
  if (grid.range.low > grid.range.high || !grid.range.isWithinLimit() ||
      !Interval{grid.zeroPoint, grid.zeroPoint}.isWithinLimit())
    return emitError() << "the range must not be empty, and with the zero "
                          "point must lie within +-"
                       << Interval::kLimit;
  for (const EpsFactor &factor : grid.eps.getFactors())
    if (factor.axis && (*factor.axis >= std::ssize(axes) ||
                        axes[*factor.axis].size != factor.steps.size()))
      return emitError() << "eps has " << factor.steps.size()
                         << " steps along axis " << *factor.axis
                         << ", but the shape is " << axes;
  return success();
}

LogicalResult QTensorType::verify(function_ref<InFlightDiagnostic()> emitError,
                                  ArrayRef<Axis> axes, Type elementType,
                                  Grid grid) {
  if (failed(verifyAxes(emitError, axes)) ||
      (grid && failed(verifyGrid(emitError, axes, grid))))
    return failure();
  if (!isStorageType(elementType))
    return emitError() << "the element type must be f32, f64, f16, bf16, i4, "
                          "ui8, i8, i16, i32 or i64, but is "
                       << elementType;
  if (grid && (elementType.isF16() || elementType.isBF16()))
    return emitError() << elementType << " is only storage, and has no eps";
  if (!elementType.isInteger())
    return success();
  if (!grid)
    return emitError() << "an integer tensor needs an eps, as in i8, eps 1.0";
  // The zero point is the code that padding is filled with.
  Interval codes = grid.range.hull({}).shiftBy(grid.zeroPoint);
  if (!Interval::of(cast<IntegerType>(elementType)).contains(codes))
    return emitError() << "codes from " << codes.low << " to " << codes.high
                       << " do not fit in " << elementType;
  return success();
}

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

static ParseResult parseEps(AsmParser &parser, EpsAttr &eps) {
  SMLoc loc = parser.getCurrentLocation();
  Attribute attr;
  if (parser.parseAttribute(attr))
    return failure();
  if (auto step = dyn_cast<FloatAttr>(attr))
    eps = EpsAttr::getPerTensor(parser.getContext(), step.getValueAsDouble());
  else
    eps = dyn_cast<EpsAttr>(attr);
  if (!eps)
    return parser.emitError(loc, "eps must be a positive, finite float, such "
                                 "as 1.0, or a #qtensor.eps");
  return success();
}

static ParseResult parseGrid(AsmParser &parser, Type elementType, Grid &grid) {
  grid.isInferred = true;
  if (succeeded(parser.parseOptionalKeyword("no_eps")))
    return success();
  if (parser.parseKeyword("eps", " or 'no_eps' after the element type") ||
      parseEps(parser, grid.eps))
    return failure();
  bool hasMore = succeeded(parser.parseOptionalComma());
  if (hasMore && succeeded(parser.parseOptionalKeyword("zero_point"))) {
    if (parser.parseInteger(grid.zeroPoint))
      return failure();
    hasMore = succeeded(parser.parseOptionalComma());
  }
  if (hasMore)
    return failure(
        parser.parseKeyword("range", ", as in eps 0.5, zero_point 3, range "
                                     "[-3, 252]") ||
        parser.parseLSquare() || parser.parseInteger(grid.range.low) ||
        parser.parseComma() || parser.parseInteger(grid.range.high) ||
        parser.parseRSquare());
  if (isa<FloatType>(elementType))
    return parser.emitError(parser.getCurrentLocation(),
                            "the eps of a float tensor needs a range, as in "
                            "eps 0.5, range [-128, 127]");
  // What is wrong with the type or the zero point is for the verifier to say.
  constexpr Interval kWidest{-Interval::kLimit, Interval::kLimit};
  if (isStorageType(elementType) &&
      kWidest.contains({grid.zeroPoint, grid.zeroPoint}))
    grid.range = Interval::of(cast<IntegerType>(elementType))
                     .clampTo(kWidest.shiftBy(grid.zeroPoint))
                     .shiftBy(-grid.zeroPoint);
  return success();
}

static void printGrid(AsmPrinter &printer, Grid grid) {
  if (!grid) {
    printer << "no_eps";
    return;
  }
  printer << "eps ";
  if (grid.eps.getPerTensorStep())
    printSteps(printer.getStream(), grid.eps);
  else
    printer.printAttribute(grid.eps);
  if (grid.zeroPoint != 0)
    printer << ", zero_point " << grid.zeroPoint;
  printer << ", range [" << grid.range.low << ", " << grid.range.high << ']';
}

Type QTensorType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<Axis> axes;
  Type elementType;
  Grid grid;
  if (parser.parseLess() || parseAxes(parser, axes) || parser.parseComma() ||
      parser.parseType(elementType) ||
      (succeeded(parser.parseOptionalComma()) &&
       parseGrid(parser, elementType, grid)) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<QTensorType>(loc, parser.getContext(),
                                        ArrayRef(axes), elementType, grid);
}

void QTensorType::print(AsmPrinter &printer) const {
  printer << '<';
  printAxes(printer, getAxes());
  printer << ", " << getElementType();
  if (getGrid().isInferred) {
    printer << ", ";
    printGrid(printer, getGrid());
  }
  printer << '>';
}
