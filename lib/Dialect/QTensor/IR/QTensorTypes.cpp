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

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

static LogicalResult verifyAxes(function_ref<InFlightDiagnostic()> emitError,
                                ArrayRef<Axis> axes) {
  if (std::ssize(axes) > kMaxRank)
    return emitError() << "a tensor may have at most " << kMaxRank
                       << " axes, but this one has " << axes.size();
  Size numElements;
  llvm::SmallDenseSet<StringAttr> names;
  for (Axis axis : axes) {
    if (axis.size.getFactor() < 1 || axis.size.getUpperBound() < 1)
      return emitError() << "every size must be positive, but the shape is "
                         << axes;
    // Formulas are worked out as trees, which some models double at each step.
    constexpr size_t kMaxFormulaLength = 2000;
    if (llvm::any_of(axis.size.getSymbols(), [](SymbolAttr symbol) {
          return symbol.isDerived() &&
                 symbol.getName().size() > kMaxFormulaLength;
        }))
      return emitError() << "the formula of a dynamic size may have at most "
                         << kMaxFormulaLength << " characters";
    if (axis.name && !names.insert(axis.name).second)
      return emitError() << "two axes are named " << axis.name;
    numElements = numElements * axis.size;
  }
  if (numElements.getUpperBound() > kMaxElements)
    return emitError() << "a tensor may have at most " << kMaxElements
                       << " elements, but the shape is " << axes;
  return success();
}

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

static bool isCodeType(Type type) {
  return type.isUnsignedInteger(8) ||
         (type.isSignlessInteger() &&
          llvm::is_contained({8, 16, 32, 64}, type.getIntOrFloatBitWidth()));
}

LogicalResult QTensorType::verify(function_ref<InFlightDiagnostic()> emitError,
                                  ArrayRef<Axis> axes, Type elementType,
                                  Grid grid) {
  if (failed(verifyAxes(emitError, axes)) ||
      (grid && failed(verifyGrid(emitError, axes, grid))))
    return failure();
  if (elementType.isF32() || elementType.isF64())
    return success();
  if (!isCodeType(elementType))
    return emitError() << "the element type must be f32, f64, ui8, i8, i16, "
                          "i32 or i64, but is "
                       << elementType;
  if (!grid)
    return emitError() << "an integer tensor needs an eps and a range";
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
    return parser.emitError(loc, "eps must be a positive, finite float or a "
                                 "#qtensor.eps");
  return success();
}

static ParseResult parseGrid(AsmParser &parser, Grid &grid) {
  grid.isInferred = true;
  if (succeeded(parser.parseOptionalKeyword("no_eps")))
    return success();
  if (parser.parseKeyword("eps") || parseEps(parser, grid.eps) ||
      parser.parseComma())
    return failure();
  if (succeeded(parser.parseOptionalKeyword("zero_point")) &&
      (parser.parseInteger(grid.zeroPoint) || parser.parseComma()))
    return failure();
  return failure(parser.parseKeyword("range") || parser.parseLSquare() ||
                 parser.parseInteger(grid.range.low) || parser.parseComma() ||
                 parser.parseInteger(grid.range.high) || parser.parseRSquare());
}

static void printGrid(AsmPrinter &printer, Grid grid) {
  if (!grid) {
    printer << "no_eps";
    return;
  }
  printer << "eps ";
  if (std::optional<double> step = grid.eps.getPerTensorStep())
    printStep(printer.getStream(), *step);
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
      (succeeded(parser.parseOptionalComma()) && parseGrid(parser, grid)) ||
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
