//===- DynamicQuantization.cpp - Steps that are chosen at run time --------===//
//
// Each follows its front end's formula, in f32. Codes are whole numbers with
// eps 1, and a dequantizer gives them their step with `qtensor.scale`.
//
//===----------------------------------------------------------------------===//

#include "Converter.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

using Sizes = SmallVector<Size>;

namespace {
/// The least and the greatest value of each block, with zero among them.
struct Extremes {
  Real low;
  Real high;

  static Extremes of(Real x, Ints axes);
  Real getMagnitude() const { return high.max(-low); }
};

struct ChosenParameters {
  Real step;
  Real zeroPoint;
};

/// A tensor's sizes with each block along `axes`, and those of its parameters.
struct Blocks {
  Sizes split;
  Ints axes;
  Sizes counts;

  static std::optional<Blocks> of(Emitter &e, Value input, const Sizes &block);
  Value layOut(Emitter &e, Value parameter) const;
};
} // namespace

static double getSpan(Interval codes) {
  return static_cast<double>(codes.high - codes.low);
}

/// Rounds to `codes`, with eps 1.
static Real toCodes(Real x, Interval codes) {
  Emitter &e = *x.emitter;
  return x.with(e.quantize(x.value, getQuantizer(e, Formula::RoundThenShift,
                                                 NDArray({}, 1), NDArray({}, 0),
                                                 std::nullopt, codes)));
}

//===----------------------------------------------------------------------===//
// Choosing parameters
//===----------------------------------------------------------------------===//

/// The last axis goes first, so that it can join the kernel that gives its
/// rows.
Extremes Extremes::of(Real x, Ints axes) {
  Emitter &e = *x.emitter;
  auto getGreatest = [&](Real y) {
    ArrayRef<int64_t> rest = axes;
    if (!rest.empty())
      y.value = e.reduce(PoolKind::Max, y.value, rest.consume_back());
    return y.with(e.reduce(PoolKind::Max, y.value, rest))
        .clamp(0, std::nullopt);
  };
  return {-getGreatest(-x), getGreatest(x)};
}

static Extremes getExtremesOfAll(Real x) {
  return Extremes::of(
      x, llvm::to_vector(llvm::seq(getTensorType(x.value).getRank())));
}

static ChosenParameters chooseAffine(Extremes x, Interval codes,
                                     double leastStep) {
  Real step =
      ((x.high - x.low) / getSpan(codes)).clamp(leastStep, std::nullopt);
  return {step, toCodes(static_cast<double>(codes.low) -
                            (x.low / step).round(Rounding::NearestEven),
                        codes)};
}

static ChosenParameters chooseSymmetric(Real step, double leastStep,
                                        int64_t zeroPoint) {
  return {step.clamp(leastStep, std::nullopt),
          step.with(static_cast<double>(zeroPoint))};
}

static Argument packParameters(ChosenParameters parameters, const Sizes &sizes,
                               Dtype zeroPointDtype) {
  Emitter &e = *parameters.step.emitter;
  if (!parameters.step.value)
    return Poison();
  Value zeroPoint =
      e.broadcastTo(parameters.zeroPoint.value,
                    getTensorType(parameters.step.value).getSizes());
  return packTuple({pack(e.reshape(parameters.step.value, sizes)),
                    pack(Typed{e.reshape(zeroPoint, sizes), zeroPointDtype})});
}

static Argument choosePerTensor(Real x, int64_t minCode, int64_t maxCode,
                                double leastStep) {
  return packParameters(
      chooseAffine(getExtremesOfAll(x), {minCode, maxCode}, leastStep), {1},
      Dtype::Int64);
}

static Argument chooseSymmetricPerTensor(Real x, int64_t minCode,
                                         int64_t maxCode, double leastStep,
                                         Dtype dtype) {
  Real step =
      getExtremesOfAll(x).getMagnitude() / (getSpan({minCode, maxCode}) / 2);
  return packParameters(
      chooseSymmetric(step, leastStep, dtype == Dtype::UInt8 ? 128 : 0), {1},
      Dtype::Int64);
}

static Sizes getTokenSizes(Value input) {
  Sizes sizes = getTensorType(input).getSizes();
  if (!sizes.empty())
    sizes.back() = 1;
  return sizes;
}

template <bool IsSymmetric>
static Argument choosePerToken(Real x) {
  constexpr double kLeastMagnitude = 1e-5;
  constexpr Interval kCodes{INT8_MIN, INT8_MAX};
  Sizes sizes = getTokenSizes(x.value);
  Extremes range = Extremes::of(x, Ints(!sizes.empty(), std::ssize(sizes) - 1));
  if (IsSymmetric)
    return packParameters(
        {range.getMagnitude().clamp(kLeastMagnitude, std::nullopt) / INT8_MAX,
         x.with(0.0)},
        sizes, Dtype::Float32);
  Real step = chooseAffine(range, kCodes, FLT_EPSILON).step;
  Real low = range.low / step, high = range.high / step;
  Real zeroPoint = ((low + INT8_MIN) + (high + INT8_MAX) > 0)
                       .select(INT8_MIN - low, INT8_MAX - high);
  return packParameters({step, toCodes(zeroPoint, kCodes)}, sizes,
                        Dtype::Int64);
}

std::optional<Blocks> Blocks::of(Emitter &e, Value input, const Sizes &block) {
  Blocks blocks;
  for (auto [size, length] :
       llvm::zip(getTensorType(input).getSizes(), block)) {
    std::optional<Size> count = size.divide(length);
    if (!count)
      break;
    blocks.counts.push_back(*count);
    if (*count != 1 || length == 1)
      blocks.split.push_back(*count);
    if (length != 1) {
      blocks.axes.push_back(std::ssize(blocks.split));
      blocks.split.push_back(length);
    }
  }
  if (std::ssize(blocks.counts) == getTensorType(input).getRank())
    return blocks;
  e.fail("this quantizer's blocks do not tile its input");
  return std::nullopt;
}

Value Blocks::layOut(Emitter &e, Value parameter) const {
  Sizes sizes = split;
  for (int64_t axis : axes)
    sizes[axis] = 1;
  return e.reshape(parameter, sizes);
}

static std::optional<Interval> getCodes(Emitter &e, Dtype dtype,
                                        std::optional<int64_t> minCode,
                                        std::optional<int64_t> maxCode) {
  if (std::optional<Interval> all = getRange(dtype))
    return Interval{minCode.value_or(all->low), maxCode.value_or(all->high)};
  e.fail("a quantizer must take float32 to an integer dtype");
  return std::nullopt;
}

static Argument choosePerBlock(Real x, StringRef mapping, const Sizes &block,
                               Dtype dtype, std::optional<int64_t> minCode,
                               std::optional<int64_t> maxCode,
                               std::optional<double> leastStep,
                               std::optional<Dtype> stepDtype,
                               std::optional<Dtype> zeroPointDtype,
                               std::optional<bool> keepDims) {
  Emitter &e = *x.emitter;
  if (!llvm::is_contained({Dtype::Float32, Dtype::Float64},
                          stepDtype.value_or(Dtype::Float32)))
    return pack(e.fail("a scale that is chosen at run time must be float32"));
  std::optional<Blocks> blocks = Blocks::of(e, x.value, block);
  std::optional<Interval> codes =
      blocks ? getCodes(e, dtype, minCode, maxCode) : std::nullopt;
  if (!codes)
    return Poison();
  Extremes range =
      Extremes::of(x.with(e.reshape(x.value, blocks->split)), blocks->axes);
  Sizes sizes;
  for (auto [axis, size] : llvm::enumerate(blocks->split))
    if (!llvm::is_contained(blocks->axes, static_cast<int64_t>(axis)))
      sizes.push_back(size);
  if (keepDims.value_or(false))
    sizes = blocks->counts;

  double least = leastStep.value_or(FLT_MIN);
  if (mapping == "ASYMMETRIC")
    return packParameters(chooseAffine(range, *codes, least), sizes,
                          zeroPointDtype.value_or(Dtype::Int32));
  Real step = mapping == "SYMMETRIC"
                  ? range.getMagnitude() / (getSpan(*codes) / 2)
                  : (range.low / static_cast<double>(codes->low))
                        .max(range.high / static_cast<double>(codes->high));
  return packParameters(
      chooseSymmetric(step, least, (codes->low + codes->high + 1) / 2), sizes,
      zeroPointDtype.value_or(Dtype::Float32));
}

//===----------------------------------------------------------------------===//
// Applying them
//===----------------------------------------------------------------------===//

static Real toCodes(Real x, ChosenParameters parameters, Interval codes,
                    Formula formula) {
  Real scaled = x * (1 / parameters.step);
  if (isZeros(parameters.zeroPoint.value))
    return toCodes(scaled, codes);
  if (formula == Formula::RoundThenShift)
    scaled = scaled.round(Rounding::NearestEven);
  return toCodes(scaled + parameters.zeroPoint.with(
                              x.emitter->dropEps(parameters.zeroPoint.value)),
                 codes);
}

static Value toReals(Real codes, ChosenParameters parameters) {
  // One number, however it is laid out, shifts the grid and needs no tensor.
  std::optional<NDArray> known =
      getUnbroadcastElements(parameters.zeroPoint.value);
  std::optional<double> shift = known ? known->getSplatValue() : std::nullopt;
  if (shift != 0)
    codes = codes - (shift ? codes.with(*shift) : parameters.zeroPoint);
  return codes.emitter->scale(codes.value, parameters.step.value);
}

/// Returns `(high - low) / span` with one rounding, as double precision gives
/// it. `span + 1` is a power of two, which makes the remainder exact.
static Real divideWidth(Real low, Real high, double span) {
  Real larger = high.max(-low), smaller = high.min(-low), width = high - low;
  Real lost = smaller - (width - larger), quotient = width / span;
  return quotient + (width - quotient * (span + 1) + quotient + lost) / span;
}

/// PyTorch chooses the step for the reduced range, but clamps to the full one.
/// So a rounded zero point can take a code one beyond the former.
Value aten::emitDynamicallyQuantized(Emitter &e, Value input, Dtype dtype,
                                     bool reducesRange) {
  constexpr double kLeastStep = 6.1e-5F, kStepOfZeros = 0.1;
  if (!isQuantized(dtype))
    return e.fail(
        "of the quantized dtypes, only qint8 and quint8 are supported");
  Interval all = *getRange(dtype),
           codes = reducesRange ? Interval{all.low / 2, all.high / 2} : all;
  Real x{&e, e.dropEps(input)};
  auto [low, high] = getExtremesOfAll(x);
  Real width = high - low, step = divideWidth(low, high, getSpan(codes));
  ChosenParameters parameters{
      (step == 0).select(x.with(kStepOfZeros),
                         step.clamp(kLeastStep, std::nullopt)),
      toCodes(static_cast<double>(codes.low) - low / width * getSpan(codes),
              codes)};
  return toReals(toCodes(x, parameters, (codes + Interval{-1, 1}).clampTo(all),
                         Formula::ShiftThenRound),
                 parameters);
}

Value aten::emitQuantizedRows(Emitter &e, Value input) {
  constexpr double kLeastStep = std::numeric_limits<float>::min();
  Real x{&e, e.dropEps(input)};
  Real step =
      (Extremes::of(x, {getTensorType(input).getRank() - 1}).getMagnitude() /
       INT8_MAX)
          .clamp(kLeastStep, std::nullopt);
  return e.scale(toCodes(x / step, {-INT8_MAX, INT8_MAX}).value, step.value);
}

/// Returns parameters that broadcast over a tensor, or nothing after an error.
static std::optional<ChosenParameters>
layOut(Emitter &e, Value step, std::optional<Value> zeroPoint,
       function_ref<Value(Value)> arrange) {
  ChosenParameters parameters{
      {&e, arrange(step)}, {&e, zeroPoint ? arrange(*zeroPoint) : e.scalar(0)}};
  return parameters.step.value && parameters.zeroPoint.value
             ? std::optional(parameters)
             : std::nullopt;
}

template <bool IsPerToken>
static std::optional<ChosenParameters> layOutFor(Emitter &e, Value input,
                                                 Value step, Value zeroPoint) {
  return layOut(e, step, zeroPoint, [&](Value own) {
    return e.reshape(own, IsPerToken ? getTokenSizes(input) : Sizes());
  });
}

template <bool IsPerToken>
static Typed quantizeBy(Real x, Value step, Value zeroPoint, int64_t minCode,
                        int64_t maxCode, Dtype dtype) {
  std::optional<ChosenParameters> parameters =
      layOutFor<IsPerToken>(*x.emitter, x.value, step, zeroPoint);
  if (!parameters)
    return {};
  return {
      toCodes(x, *parameters, {minCode, maxCode},
              IsPerToken ? Formula::ShiftThenRound : Formula::RoundThenShift)
          .value,
      dtype};
}

static bool givesFloat32(Emitter &e, std::optional<Dtype> dtype) {
  return dtype.value_or(Dtype::Float32) == Dtype::Float32 ||
         e.fail("a dequantizer must give float32");
}

template <bool IsPerToken>
static Value dequantizeBy(Emitter &e, Value codes, Value step, Value zeroPoint,
                          Ignored /*minCode*/, Ignored /*maxCode*/,
                          Ignored /*inputDtype*/, std::optional<Dtype> dtype) {
  std::optional<ChosenParameters> parameters =
      layOutFor<IsPerToken>(e, codes, step, zeroPoint);
  return parameters && givesFloat32(e, dtype)
             ? toReals({&e, codes}, *parameters)
             : Value();
}

/// Applies `convert` to the blocks of `input`, and to their parameters.
static Value
applyToBlocks(Emitter &e, Value input, const Sizes &block, Value step,
              std::optional<Value> zeroPoint,
              function_ref<Value(Real, ChosenParameters)> convert) {
  std::optional<Blocks> blocks = Blocks::of(e, input, block);
  std::optional<ChosenParameters> parameters =
      blocks ? layOut(e, step, zeroPoint,
                      [&](Value own) { return blocks->layOut(e, own); })
             : std::nullopt;
  if (!parameters)
    return {};
  return e.reshape(convert({&e, e.reshape(input, blocks->split)}, *parameters),
                   getTensorType(input).getSizes());
}

static Typed quantizeBlocksBy(Real x, const Sizes &block, Value step,
                              std::optional<Value> zeroPoint, Dtype dtype,
                              std::optional<int64_t> minCode,
                              std::optional<int64_t> maxCode) {
  std::optional<Interval> codes = getCodes(*x.emitter, dtype, minCode, maxCode);
  if (!codes)
    return {};
  return {applyToBlocks(*x.emitter, x.value, block, step, zeroPoint,
                        [&](Real split, ChosenParameters parameters) {
                          return toCodes(split, parameters, *codes,
                                         Formula::RoundThenShift)
                              .value;
                        }),
          dtype};
}

static Value dequantizeBlocksBy(Emitter &e, Value codes, const Sizes &block,
                                Value step, std::optional<Value> zeroPoint,
                                Ignored /*inputDtype*/, Ignored /*minCode*/,
                                Ignored /*maxCode*/,
                                std::optional<Dtype> dtype) {
  return givesFloat32(e, dtype)
             ? applyToBlocks(e, codes, block, step, zeroPoint, toReals)
             : Value();
}

void aten::addDynamicQuantizationConverters(ConverterTable &table) {
  auto add = [&](StringRef name, auto converter) {
    table.add({("quantized_decomposed::" + name).str()}, converter);
  };
  table.startGroup("Dynamic quantization");
  table.add({"aten::quantize_per_tensor_dynamic"}, emitDynamicallyQuantized);
  add("choose_qparams", choosePerTensor);
  add("choose_qparams_symmetric", chooseSymmetricPerTensor);
  add("choose_qparams_per_token", choosePerToken<true>);
  add("choose_qparams_per_token_asymmetric", choosePerToken<false>);
  add("_choose_qparams_per_token_asymmetric_impl", choosePerToken<false>);
  add("quantize_per_tensor", quantizeBy<false>);
  add("quantize_per_token", quantizeBy<true>);
  add("dequantize_per_tensor", dequantizeBy<false>);
  add("dequantize_per_token", dequantizeBy<true>);
  table.add({"torchao::choose_qparams_affine"}, choosePerBlock);
  table.add({"torchao::quantize_affine"}, quantizeBlocksBy);
  table.add({"torchao::dequantize_affine"}, dequantizeBlocksBy);
}
