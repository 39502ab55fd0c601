//===- QTensorAttrs.cpp - Attributes of the qtensor dialect ---------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h"

#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

#include <charconv>
#include <cmath>
#include <map>

using namespace mlir;
using namespace mlir::qtensor;

template <typename Float>
static std::string formatShortest(Float value) {
  std::array<char, 32> buffer;
  char *end = std::to_chars(buffer.begin(), buffer.end(), value).ptr;
  auto [mantissa, exponent] =
      StringRef(buffer.data(), end - buffer.data()).split('e');
  // MLIR's lexer needs a point in every float literal.
  return (mantissa + (mantissa.contains('.') ? "" : ".0") +
          (exponent.empty() ? "" : "e") + exponent)
      .str();
}

std::string qtensor::formatF32(float value) {
  // A literal is read as a double first, which in rare cases rounds it twice.
  std::string text = formatShortest(value);
  double parsed = 0;
  std::from_chars(text.data(), text.data() + text.size(), parsed);
  return static_cast<float>(parsed) == value ? text
                                             : formatShortest<double>(value);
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
                        [&](float scale) { os << formatF32(scale); });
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
// SizeAttr
//===----------------------------------------------------------------------===//

Attribute qtensor::getSizeAttr(MLIRContext *context, Size size) {
  if (size.isStatic())
    return Builder(context).getI64IntegerAttr(size.getStatic());
  return SizeAttr::get(context, size);
}

Size qtensor::getSizeOf(Attribute attr) {
  auto number = dyn_cast<IntegerAttr>(attr);
  return number ? number.getInt() : cast<SizeAttr>(attr).getValue();
}

ParseResult qtensor::parseExtent(AsmParser &parser, Attribute &attr) {
  Size size;
  if (parseSize(parser, size))
    return failure();
  attr = getSizeAttr(parser.getContext(), size);
  return success();
}

void qtensor::printExtent(AsmPrinter &printer, Operation *, Attribute attr) {
  printSize(printer, getSizeOf(attr));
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

void qtensor::printSteps(raw_ostream &os, EpsAttr eps) {
  auto print = [&](function_ref<std::string(double)> format) {
    std::string text;
    llvm::ListSeparator times(" * ");
    for (const EpsFactor &factor : eps.getFactors()) {
      std::string steps =
          llvm::join(llvm::map_range(factor.steps.asArrayRef(), format), ", ");
      text += times;
      text += factor.axis
                  ? "axis " + std::to_string(*factor.axis) + " [" + steps + "]"
                  : steps;
    }
    return text;
  };
  bool areF32 = true;
  std::string asF32 = print([&](double step) {
    areF32 &= static_cast<float>(step) == step;
    return formatF32(static_cast<float>(step));
  });
  std::string asF64 = print(formatShortest<double>);
  asF32 += " : f32";
  os << (areF32 && asF32.size() < asF64.size() ? asF32 : asF64);
}

void EpsAttr::print(AsmPrinter &printer) const {
  printSteps(printer.getStream() << '<', *this);
  printer << '>';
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
  if (succeeded(parser.parseOptionalColon())) {
    if (parser.parseKeyword("f32"))
      return {};
    for (EpsFactor &factor : factors) {
      SmallVector<float> rounded(factor.steps.asArrayRef());
      factor.steps = DenseF64ArrayAttr::get(
          parser.getContext(), SmallVector<double>(ArrayRef(rounded)));
    }
  }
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

/// Returns how many elements in a row of a tensor of `shape` share a scale.
static int64_t getRunLength(QuantizerAttr quantizer, ArrayRef<int64_t> shape) {
  return ShapedType::getNumElements(
      shape.drop_front(quantizer.getAxis().value_or(-1) + 1));
}

/// Replaces `values`, which lie in run number `run`, with their counts.
static void quantizeRun(QuantizerAttr quantizer, int64_t run,
                        MutableArrayRef<double> values) {
  size_t channel = run % quantizer.getScales().size();
  float reciprocal = 1 / quantizer.getScales()[channel];
  auto zeroPoint = static_cast<float>(quantizer.getZeroPoints()[channel]);
  Formula formula = quantizer.getFormula();
  Rounding rounding = quantizer.getRounding();
  auto minCode = static_cast<float>(quantizer.getMinCode());
  auto maxCode = static_cast<float>(quantizer.getMaxCode());
  for (double &value : values) {
    float code = applyFormula(formula, rounding, static_cast<float>(value),
                              reciprocal, zeroPoint);
    code = code > minCode ? std::min(code, maxCode) : minCode;
    value = static_cast<int32_t>(code - zeroPoint);
  }
}

NDArray QuantizerAttr::quantize(const NDArray &values) const {
  int64_t length = getRunLength(*this, values.getShape());
  NDArray result = values;
  for (int64_t first = 0; first < values.size(); first += length)
    quantizeRun(*this, first / length, result.getValues().slice(first, length));
  return result;
}

TypedArray QuantizerAttr::quantize(const TypedArray &values) const {
  int64_t length = getRunLength(*this, values.getShape());
  return values.map(getGrid().range.getSignedType(getContext()), length,
                    [&](int64_t first, MutableArrayRef<double> chunk) {
                      quantizeRun(*this, first / length, chunk);
                    });
}
