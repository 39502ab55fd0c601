//===- QTensorAttrs.cpp - Attributes of the qtensor dialect ---------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h"

#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include <charconv>
#include <cmath>
#include <map>

using namespace mlir;
using namespace mlir::qtensor;

template <typename Float>
static void printShortest(raw_ostream &os, Float value) {
  std::array<char, 32> buffer;
  char *end = std::to_chars(buffer.begin(), buffer.end(), value).ptr;
  auto [mantissa, exponent] =
      StringRef(buffer.data(), end - buffer.data()).split('e');
  // MLIR's lexer needs a point in every float literal.
  os << mantissa << (mantissa.contains('.') ? "" : ".0");
  if (!exponent.empty())
    os << 'e' << exponent;
}

static ParseResult parseFloatList(AsmParser &parser,
                                  SmallVectorImpl<double> &values) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parser.parseFloat(values.emplace_back());
  });
}

/// `DenseF32ArrayAttr` itself prints seven digits, which can change a scale.
static void printScales(AsmPrinter &printer, DenseF32ArrayAttr scales) {
  raw_ostream &os = printer.getStream() << '[';
  llvm::interleaveComma(scales.asArrayRef(), os,
                        [&](float scale) { printShortest(os, scale); });
  os << ']';
}

static ParseResult parseScales(AsmParser &parser, DenseF32ArrayAttr &scales) {
  SmallVector<double> values;
  if (parseFloatList(parser, values))
    return failure();
  scales = parser.getBuilder().getDenseF32ArrayAttr(
      SmallVector<float>(ArrayRef(values)));
  return success();
}

#include "qtensor/Dialect/QTensor/IR/QTensorEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.cpp.inc"

void QTensorDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.cpp.inc"
      >();
}

/// Lays `values` along `axis`, or repeats the only one if there is no axis.
template <typename T>
static NDArray spread(int64_t rank, std::optional<int64_t> axis,
                      ArrayRef<T> values) {
  SmallVector<double> wide(values);
  return axis ? NDArray::alongAxis(rank, *axis, wide)
              : NDArray::scalar(rank, wide.front());
}

bool qtensor::holds(Relation relation, double lhs, double rhs) {
  switch (relation) {
  case Relation::Equal:
    return lhs == rhs;
  case Relation::NotEqual:
    return lhs != rhs;
  case Relation::Greater:
    return lhs > rhs;
  case Relation::GreaterOrEqual:
    return lhs >= rhs;
  }
  llvm_unreachable("unknown relation");
}

//===----------------------------------------------------------------------===//
// SymbolAttr
//===----------------------------------------------------------------------===//

LogicalResult SymbolAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 StringAttr name, int64_t bound,
                                 ArrayRef<Size> terms, int64_t /*divisor*/) {
  if (terms.empty() && (bound < 1 || bound > kMaxElements))
    return emitError() << "the bound of " << name << " must be from 1 to "
                       << kMaxElements << ", but is " << bound;
  return success();
}

//===----------------------------------------------------------------------===//
// EpsAttr
//===----------------------------------------------------------------------===//

static bool isValidStep(double step) { return step > 0 && std::isfinite(step); }

LogicalResult EpsAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                              ArrayRef<EpsFactor> factors) {
  if (factors.empty())
    return emitError() << "an eps needs a factor";
  int64_t previousAxis = -1;
  for (const EpsFactor &factor : factors) {
    if (factor.steps.empty() ||
        !llvm::all_of(factor.steps.asArrayRef(), isValidStep))
      return emitError() << "eps must be positive and finite";
    if (factor.axis ? *factor.axis <= previousAxis : factors.size() != 1)
      return emitError() << "the factors of an eps must have rising axes";
    previousAxis = factor.axis.value_or(-1);
  }
  return success();
}

EpsAttr EpsAttr::getPerTensor(MLIRContext *context, double step) {
  return getProduct(
      context, EpsFactor{std::nullopt, DenseF64ArrayAttr::get(context, step)});
}

EpsAttr EpsAttr::getProduct(MLIRContext *context, ArrayRef<EpsFactor> factors) {
  std::map<std::optional<int64_t>, SmallVector<double>> byAxis;
  for (const EpsFactor &factor : factors) {
    SmallVector<double> &steps = byAxis[factor.axis];
    steps.resize(factor.steps.size(), 1.0);
    llvm::transform(
        llvm::zip_equal(steps, factor.steps.asArrayRef()), steps.begin(),
        [](auto pair) { return std::get<0>(pair) * std::get<1>(pair); });
  }

  // A factor that does not vary is folded into the first one that does.
  double uniform = 1;
  std::erase_if(byAxis, [&](const auto &entry) {
    if (!llvm::all_equal(entry.second))
      return false;
    uniform *= entry.second.front();
    return true;
  });
  if (byAxis.empty())
    byAxis[std::nullopt] = {1.0};
  for (double &step : byAxis.begin()->second)
    step *= uniform;

  SmallVector<EpsFactor> product;
  for (const auto &[axis, steps] : byAxis) {
    if (!llvm::all_of(steps, isValidStep))
      return {};
    product.push_back({axis, DenseF64ArrayAttr::get(context, steps)});
  }
  return get(context, product);
}

EpsAttr EpsAttr::fromSteps(MLIRContext *context, const NDArray &steps) {
  if (!steps.isVector())
    return {};
  return getProduct(
      context, EpsFactor{steps.getFirstLongAxis(),
                         DenseF64ArrayAttr::get(context, steps.getValues())});
}

std::optional<double> EpsAttr::getPerTensorStep() const {
  const EpsFactor &factor = getFactors().front();
  if (factor.axis)
    return std::nullopt;
  return factor.steps[0];
}

NDArray EpsAttr::getSteps(int64_t rank) const {
  NDArray steps = NDArray::scalar(rank, 1);
  for (const EpsFactor &factor : getFactors())
    steps = steps * spread(rank, factor.axis, factor.steps.asArrayRef());
  return steps;
}

void qtensor::printStep(raw_ostream &os, double step) {
  printShortest(os, step);
}

void EpsAttr::print(AsmPrinter &printer) const {
  raw_ostream &os = printer.getStream();
  os << '<';
  llvm::interleave(
      getFactors(), os,
      [&](const EpsFactor &factor) {
        if (factor.axis)
          os << "axis " << *factor.axis << " [";
        llvm::interleaveComma(factor.steps.asArrayRef(), os,
                              [&](double step) { printStep(os, step); });
        if (factor.axis)
          os << ']';
      },
      " * ");
  os << '>';
}

Attribute EpsAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<EpsFactor> factors;
  if (parser.parseLess())
    return {};
  do {
    EpsFactor &factor = factors.emplace_back();
    SmallVector<double> steps;
    if (succeeded(parser.parseOptionalKeyword("axis"))) {
      if (parser.parseInteger(factor.axis.emplace()) ||
          parseFloatList(parser, steps))
        return {};
    } else if (parser.parseFloat(steps.emplace_back())) {
      return {};
    }
    factor.steps = DenseF64ArrayAttr::get(parser.getContext(), steps);
  } while (succeeded(parser.parseOptionalStar()));
  if (parser.parseGreater())
    return {};
  return parser.getChecked<EpsAttr>(loc, parser.getContext(),
                                    ArrayRef(factors));
}

//===----------------------------------------------------------------------===//
// QuantizerAttr
//===----------------------------------------------------------------------===//

LogicalResult
QuantizerAttr::verify(function_ref<InFlightDiagnostic()> emitError, Formula,
                      std::optional<int64_t> axis, DenseF32ArrayAttr scales,
                      DenseI64ArrayAttr zeroPoints, int64_t minCode,
                      int64_t maxCode, Rounding) {
  constexpr Interval kExactInF32{-kMaxCode, kMaxCode};
  if (scales.empty() || scales.size() != zeroPoints.size() ||
      (!axis && scales.size() != 1))
    return emitError() << "a quantizer needs one scale and one zero point, or "
                          "one of each for every index along its axis";
  for (float scale : scales.asArrayRef())
    if (!isValidStep(scale) || !std::isfinite(1 / scale))
      return emitError() << "a quantizer's scale must be positive, finite and "
                            "have a finite reciprocal, but is "
                         << scale;
  if (minCode > maxCode || !kExactInF32.contains({minCode, maxCode}))
    return emitError() << "a quantizer's codes must be a range of at most 23 "
                          "bits, but are ["
                       << minCode << ", " << maxCode << "]";
  for (int64_t zeroPoint : zeroPoints.asArrayRef())
    if (!kExactInF32.contains({zeroPoint, zeroPoint}))
      return emitError() << "zero point " << zeroPoint << " is out of range";
  return success();
}

Grid QuantizerAttr::getGrid() const {
  SmallVector<double> steps(getScales().asArrayRef());
  auto eps = EpsAttr::getProduct(
      getContext(),
      EpsFactor{getAxis(), DenseF64ArrayAttr::get(getContext(), steps)});
  auto [least, greatest] = std::ranges::minmax(getZeroPoints().asArrayRef());
  return Grid::get(eps, {getMinCode() - greatest, getMaxCode() - least},
                   least == greatest ? least : 0);
}

NDArray QuantizerAttr::getReciprocals(int64_t rank) const {
  return spread(rank, getAxis(), getScales().asArrayRef())
      .map([](double scale) { return 1 / static_cast<float>(scale); });
}

NDArray QuantizerAttr::getZeroPoints(int64_t rank) const {
  return spread(rank, getAxis(), getZeroPoints().asArrayRef());
}

double qtensor::roundAs(Rounding rounding, double value) {
  switch (rounding) {
  case Rounding::NearestEven:
    return std::nearbyint(value);
  case Rounding::Floor:
    return std::floor(value);
  case Rounding::Ceil:
    return std::ceil(value);
  case Rounding::Trunc:
    return std::trunc(value);
  }
  llvm_unreachable("unknown rounding");
}

/// Returns the code of `x` before it is clamped.
static float applyFormula(Formula formula, Rounding rounding, float x,
                          float reciprocal, float zeroPoint) {
  auto round = [&](float value) {
    return static_cast<float>(roundAs(rounding, value));
  };
  switch (formula) {
  case Formula::RoundThenShift:
    return round(x * reciprocal) + zeroPoint;
  case Formula::ShiftThenRound:
    return round(x * reciprocal + zeroPoint);
  case Formula::FusedShiftThenRound:
    return round(std::fma(x, reciprocal, zeroPoint));
  }
  llvm_unreachable("unknown formula");
}

NDArray QuantizerAttr::quantize(const NDArray &values) const {
  ArrayRef<float> scales = getScales();
  ArrayRef<int64_t> zeroPoints = getZeroPoints();
  Formula formula = getFormula();
  Rounding rounding = getRounding();
  auto minCode = static_cast<float>(getMinCode());
  auto maxCode = static_cast<float>(getMaxCode());

  // The elements come in runs that share a scale.
  int64_t runLength = values.size();
  if (std::optional<int64_t> axis = getAxis())
    runLength =
        ShapedType::getNumElements(values.getShape().drop_front(*axis + 1));

  NDArray result = values;
  for (int64_t start = 0; start < values.size(); start += runLength) {
    size_t channel = start / runLength % scales.size();
    float reciprocal = 1 / scales[channel];
    auto zeroPoint = static_cast<float>(zeroPoints[channel]);
    for (double &value : result.getValues().slice(start, runLength)) {
      float code = applyFormula(formula, rounding, static_cast<float>(value),
                                reciprocal, zeroPoint);
      code = code > minCode ? std::min(code, maxCode) : minCode;
      value = static_cast<int32_t>(code - zeroPoint);
    }
  }
  return result;
}
