//===- Functions.cpp - Converters of functions and activations ------------===//
//
// Each is a formula over the few functions of `qtensor.apply`. Between two
// quantizers the formula only serves to fill a table.
//
//===----------------------------------------------------------------------===//

#include "Converter.h"

#include <cfloat>
#include <cmath>
#include <numbers>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace numbers = std::numbers;

static Real sqrt(Real x) { return x.apply(Function::Sqrt); }
static Real exp(Real x) { return x.apply(Function::Exp); }
static Real exp2(Real x) { return x.apply(Function::Exp2); }
static Real expm1(Real x) { return x.apply(Function::Expm1); }
static Real log(Real x) { return x.apply(Function::Log); }
static Real log2(Real x) { return x.apply(Function::Log2); }
static Real log10(Real x) { return x.apply(Function::Log10); }
static Real log1p(Real x) { return x.apply(Function::Log1p); }
static Real tanh(Real x) { return x.apply(Function::Tanh); }
static Real sigmoid(Real x) { return x.apply(Function::Sigmoid); }
static Real erf(Real x) { return x.apply(Function::Erf); }
static Real erfc(Real x) { return x.apply(Function::Erfc); }
static Real sin(Real x) { return x.apply(Function::Sin); }
static Real cos(Real x) { return x.apply(Function::Cos); }
static Real atan(Real x) { return x.apply(Function::Atan); }

//===----------------------------------------------------------------------===//
// Mathematical functions
//===----------------------------------------------------------------------===//

/// Gives `magnitude` the sign of `x`, for a function that keeps a zero.
static Real withSignOf(Real x, Real magnitude) {
  return (x < 0).select(-magnitude, (x == 0).select(x, magnitude));
}

static Real reciprocal(Real x) { return 1 / x; }
static Real rsqrt(Real x) { return 1 / sqrt(x); }
static Real frac(Real x) { return x - x.round(Rounding::Trunc); }
static Real tan(Real x) { return sin(x) / cos(x); }
static Real asin(Real x) { return atan(x / sqrt((1 - x) * (x + 1))); }
static Real acos(Real x) { return atan(sqrt((1 - x) / (x + 1))) * 2; }
static Real atanh(Real x) { return (log1p(x) - log1p(-x)) / 2; }

/// Beyond this, e^x is about to overflow, though half of it is not. That is
/// then the square of e^(x/2), halved in between.
constexpr double kLargeExponent = 88;

static Real sinh(Real x) {
  Real a = x.abs(), isLarge = a > kLargeExponent;
  Real grown = expm1(isLarge.select(a * 0.5, a));
  return withSignOf(x, isLarge.select(grown * 0.5 * grown,
                                      (grown + grown / (grown + 1)) * 0.5));
}

static Real cosh(Real x) {
  Real a = x.abs(), isLarge = a > kLargeExponent;
  Real grown = exp(isLarge.select(a * 0.5, a)), half = grown * 0.5;
  return isLarge.select(half * grown, half + 0.5 / grown);
}

/// Beyond this, 1 is lost beside a square, which may in turn overflow.
constexpr double kHuge = 0x1p24;

static Real asinh(Real x) {
  Real a = x.abs(), square = a * a;
  return withSignOf(
      x, (a > kHuge).select(log(a) + numbers::ln2,
                            log1p(a + square / (sqrt(square + 1) + 1))));
}

static Real acosh(Real x) {
  return (x > kHuge).select(log(x) + numbers::ln2,
                            log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}

static Real logit(Real x, std::optional<double> margin) {
  Real p = x;
  if (margin && *margin >= 0) {
    // Unlike in a clamp, the lower bound wins if the two cross.
    auto low = static_cast<float>(*margin);
    p = (x < low).select(x.with(low), x.clamp(std::nullopt, 1 - low));
  }
  return log(p / (1 - p));
}

static Real powerOfTensors(Real base, Real exponent) {
  std::optional<NDArray> known = getConstantElements(base.value);
  if (known && known->getRank() == 0 && known->getSplatValue() == 2)
    return exp2(exponent);
  return base.pow(exponent);
}

static Real timesPowerOfTwo(Emitter &e, Typed factor, Typed exponent) {
  Value input = factor.value;
  constexpr double kLeast = FLT_MIN_EXP - FLT_MANT_DIG, kMost = FLT_MAX_EXP - 1;
  std::optional<NDArray> known = getConstantElements(exponent.value);
  if (known && known->getMagnitude() <= kMost)
    return {&e, e.mul(input, e.constant(known->map(
                                 [](double n) { return std::exp2(n); })))};
  Real x{&e, e.dropEps(input)}, n{&e, e.dropEps(exponent.value)};
  if (!getRange(exponent.dtype) || getRange(factor.dtype))
    return x * exp2(n);
  // The power may lie beyond f32 where the product does not. Of these three
  // factors, only the last can round a result that is not zero.
  Real last = n.clamp(kLeast, kMost);
  return x * exp2((n - 2 * kMost).clamp(0, kMost)) *
         exp2((n - last).clamp(kLeast, kMost)) * exp2(last);
}

static Real powerOfAny(Emitter &e, Typed base, Typed exponent) {
  if (getRange(base.dtype) && getRange(exponent.dtype))
    return {&e, e.fail("a power of integers needs a constant exponent")};
  return powerOfTensors({&e, e.dropEps(base.value)},
                        {&e, e.dropEps(exponent.value)});
}

/// A whole power is a product, which keeps eps.
static Real powerOfNumber(Emitter &e, Value input, double exponent) {
  constexpr double kMaxFactors = 64;
  Real x{&e, input};
  // PyTorch has formulas of its own for these.
  if (llvm::is_contained({-0.5, -1.0, -2.0}, exponent))
    return 1 / powerOfNumber(e, e.dropEps(input), -exponent);
  constexpr double kMaxReciprocals = 4;
  if (exponent < 0 && exponent >= -kMaxReciprocals &&
      exponent == std::floor(exponent))
    return powerOfNumber(e, (1 / x.with(e.dropEps(input))).value, -exponent);
  if (exponent == 0.5)
    return sqrt(x);
  if (exponent <= 0 || exponent != std::floor(exponent) ||
      exponent > kMaxFactors)
    return powerOfTensors(x.with(e.dropEps(input)), x.with(exponent));
  if (exponent == 1)
    return x;
  Real root = powerOfNumber(e, input, std::floor(exponent / 2));
  Real square = (root * root).clamp(0, std::nullopt);
  return std::fmod(exponent, 2) == 0 ? square : square * x;
}

static Real powerOfOneElement(Emitter &e, Value input, OneElement exponent) {
  input = exponent.addAxesTo(e, input);
  return input ? powerOfNumber(e, input, exponent.value) : Real();
}

/// It is a power, so booleans give integers.
static Typed square(Emitter &e, Typed input) {
  Value result = powerOfNumber(e, input.value, 2).value;
  return input.dtype == Dtype::Bool ? Typed{result, Dtype::Int64}
                                    : Typed{result};
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

/// Returns `x * sigmoid(gate)`.
static Real gateBy(Real x, Real gate) {
  return x / ((-gate).apply(Function::QuickExp) + 1);
}
static Real silu(Real x) { return gateBy(x, x); }
static Real hardsigmoid(Real x) { return (x + 3).clamp(0, 6) / 6; }
static Real hardswish(Real x) { return x * (x + 3).clamp(0, 6) / 6; }
static Real mish(Real x) { return x * tanh(log1p(exp(x))); }

static Real gelu(Real x, std::optional<StringRef> approximation) {
  if (approximation != "tanh")
    return x * x.apply(Function::NormalCdf);
  // Half of 1 + tanh(u) is sigmoid(2 u), which does not cancel.
  return gateBy(x, (x + x * x * x * 0.044715) *
                       (2 * numbers::sqrt2 * numbers::inv_sqrtpi));
}

static Real leakyRelu(Real x, double slope) {
  return (x > 0).select(x, x * slope);
}

static Real prelu(Real x, Value slopes) {
  Emitter &e = *x.emitter;
  int64_t rank = getTensorType(x.value).getRank();
  SmallVector<Size> sizes(rank, 1);
  if (rank > 1)
    sizes[1] = getTensorType(slopes).getNumElements();
  return (x > 0).select(x, x * x.with(e.reshape(slopes, sizes)));
}

static Real elu(Real x, double alpha, double scale, double inputScale) {
  return (x > 0).select(x * scale, expm1(x * inputScale) * (alpha * scale));
}

static Real selu(Real x) {
  return elu(x, 1.6732632423543772, 1.0507009873554805, 1);
}

static Real celu(Real x, double alpha) { return elu(x, alpha, 1, 1 / alpha); }

static Real softplus(Real x, double beta, double threshold) {
  Real scaled = x * beta;
  return (scaled > threshold).select(x, log1p(exp(scaled)) / beta);
}

static Real logSigmoid(Real x) {
  return x.clamp(std::nullopt, 0) - log1p(exp(-x.abs()));
}

static Value threshold(Emitter &e, Value input, double limit, double fill) {
  return e.select(e.compare(Relation::GreaterOrEqual, e.scalar(limit), input),
                  e.scalar(fill), input);
}

static Value hardshrink(Emitter &e, Value input, double limit) {
  return e.select(
      e.compare(Relation::GreaterOrEqual, e.scalar(limit), e.abs(input)),
      e.scalar(0), input);
}

static Real softshrink(Real x, double limit) {
  return x - x.clamp(-limit, limit);
}

static Real glu(Emitter &e, Value input, int64_t dim) {
  std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "halve");
  if (!axis)
    return {};
  int64_t half = axis->size / 2;
  if (axis->size % 2 != 0)
    return {&e, e.fail("glu needs an axis of even size")};
  return Real{&e, e.slice(input, axis->index, 0, half)} *
         sigmoid({&e, e.slice(input, axis->index, half, half)});
}

/// On a quantized dtype, a bounded function spreads its range over the codes.
template <Real (*Formula)(Real), bool IsSigned>
static Quantized withFixedGrid(Emitter &e, const Quantized &input) {
  Value result = Formula({&e, e.dropEps(input.value)}).value;
  return requantize(e, result, input, IsSigned ? 2.0 / 256 : 1.0 / 256,
                    input.quantizer.getMinCode() + (IsSigned ? 128 : 0));
}

// PyTorch's kernels for these two add the zero point after they round.

static Quantized quantizedLeakyRelu(Emitter &e, const Quantized &input,
                                    double slope) {
  return requantize(e, leakyRelu({&e, e.dropEps(input.value)}, slope).value,
                    input, Formula::RoundThenShift);
}

static Quantized quantizedThreshold(Emitter &e, const Quantized &input,
                                    double limit, double fill) {
  return requantize(e, threshold(e, input.value, limit, fill), input,
                    Formula::RoundThenShift);
}

void aten::addFunctionConverters(ConverterTable &table) {
  using Unary = Real (*)(Real);
  auto addUnary = [&](std::initializer_list<std::pair<StringRef, Unary>> all) {
    for (auto [name, formula] : all)
      table.add({("aten::" + name).str()}, formula);
  };
  table.startGroup("Functions");
  table.add({"aten::sigmoid"}, withFixedGrid<sigmoid, false>);
  table.add({"aten::tanh"}, withFixedGrid<tanh, true>);
  addUnary({{"sqrt", sqrt},   {"rsqrt", rsqrt},    {"reciprocal", reciprocal},
            {"frac", frac},   {"exp", exp},        {"exp2", exp2},
            {"expm1", expm1}, {"log", log},        {"log2", log2},
            {"log10", log10}, {"log1p", log1p},    {"erf", erf},
            {"erfc", erfc},   {"sin", sin},        {"cos", cos},
            {"tan", tan},     {"asin", asin},      {"acos", acos},
            {"atan", atan},   {"sinh", sinh},      {"cosh", cosh},
            {"tanh", tanh},   {"asinh", asinh},    {"acosh", acosh},
            {"atanh", atanh}, {"sigmoid", sigmoid}});
  table.add({"aten::logit"}, logit);
  table.add({"aten::ldexp"}, timesPowerOfTwo);
  table.add({"aten::pow"}, powerOfOneElement, ResultKind::Arithmetic);
  table.add({"aten::pow"}, powerOfAny);
  table.add({"aten::square"}, square, ResultKind::Arithmetic);

  table.startGroup("Activations");
  table.add({"aten::hardsigmoid"}, withFixedGrid<hardsigmoid, false>);
  addUnary({{"silu", silu},
            {"hardsigmoid", hardsigmoid},
            {"mish", mish},
            {"hardswish", hardswish},
            {"selu", selu},
            {"log_sigmoid", logSigmoid}});
  table.add({"aten::gelu"}, gelu, ResultKind::Rounded);
  table.add({"aten::leaky_relu"}, quantizedLeakyRelu);
  table.add({"aten::leaky_relu"}, leakyRelu);
  table.add({"aten::threshold", "quantized::threshold"}, quantizedThreshold);
  table.add({"aten::threshold"}, threshold, ResultKind::Filled);
  table.add({"aten::prelu"}, prelu);
  table.add({"aten::elu"}, elu);
  table.add({"aten::celu"}, celu);
  table.add({"aten::softplus"}, softplus);
  table.add({"aten::hardshrink"}, hardshrink);
  table.add({"aten::softshrink"}, softshrink);
  table.add({"aten::glu"}, glu);
}
