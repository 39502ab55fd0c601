//===- Arithmetic.cpp - Converters of elementwise ops that can keep eps ---===//

#include "Converter.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

/// The overloads for plain numbers have none.
using Alpha = std::optional<double>;

static Value scale(Emitter &e, Value input, double factor) {
  return (Real{&e, input} * factor).value;
}

static Value add(Emitter &e, Value lhs, Value rhs, Alpha alpha) {
  return e.add(lhs, scale(e, rhs, alpha.value_or(1)));
}

static Value sub(Emitter &e, Value lhs, Value rhs, Alpha alpha) {
  return e.sub(lhs, scale(e, rhs, alpha.value_or(1)));
}

static Value rsub(Emitter &e, Value subtrahend, Value minuend, Alpha alpha) {
  return sub(e, minuend, subtrahend, alpha);
}

static Value neg(Emitter &e, Value input) { return e.neg(input); }

static Value absolute(Emitter &e, Value input) { return e.abs(input); }

static Value sign(Emitter &e, Value input) {
  Real x{&e, input};
  return ((x > 0) - (x < 0)).value;
}

static Value mul(Emitter &e, Value lhs, Value rhs) { return e.mul(lhs, rhs); }

static Value divide(Emitter &e, Value lhs, Value rhs,
                    std::monostate /*roundingMode*/) {
  return e.div(lhs, rhs);
}

static Value divideAndRound(Emitter &e, Value lhs, Value rhs,
                            std::optional<StringRef> mode) {
  return e.round(mode == "trunc" ? Rounding::Trunc : Rounding::Floor,
                 e.div(lhs, rhs));
}

static Value remainderOfIntegers(Emitter &e, Typed lhs, Typed rhs) {
  if (!getRange(lhs.dtype) || !getRange(rhs.dtype))
    return e.fail("a remainder is supported on integers only");
  Value rest =
      e.sub(lhs.value,
            e.mul(divideAndRound(e, lhs.value, rhs.value, "floor"), rhs.value));
  // This changes no value, but gives the range that an index needs.
  std::optional<NDArray> divisor = getConstantElements(rhs.value);
  if (divisor && divisor->getBounds().first > 0)
    return e.clamp(rest, 0, divisor->getMagnitude() - 1);
  return rest;
}

/// Divides ten bits at a time, so that every step is exact in f32.
static Real remainderOfMagnitudes(Real x, float divisor) {
  constexpr int kBitsPerStep = 10, kHalfMantissa = 12;
  int steps = (FLT_MAX_EXP - 1 - std::ilogb(divisor)) / kBitsPerStep;
  for (int step : llvm::reverse(llvm::seq_inclusive(0, steps))) {
    double whole = std::ldexp(divisor, step * kBitsPerStep);
    double unit = std::ldexp(1.0, std::ilogb(whole) + 1 - kHalfMantissa);
    double high = std::trunc(whole / unit) * unit;
    Real quotient = (x / x.with(whole)).round(Rounding::Floor);
    x = x - quotient * high - quotient * (whole - high);
    // The quotient may have been rounded up to a whole number.
    x = (x < 0).select(x + whole, x);
  }
  return x;
}

static Value truncatedRemainder(Emitter &e, Typed lhs, Typed rhs) {
  if (getRange(lhs.dtype) && getRange(rhs.dtype))
    return e.sub(
        lhs.value,
        e.mul(divideAndRound(e, lhs.value, rhs.value, "trunc"), rhs.value));
  std::optional<NDArray> divisor = getConstantElements(rhs.value);
  if (!divisor || divisor->getRank() != 0 ||
      !std::isnormal(static_cast<float>(divisor->getMagnitude())))
    return e.fail("fmod of floats needs a divisor that is a finite, nonzero "
                  "number");
  Real x{&e, e.dropEps(lhs.value)};
  Real rest = remainderOfMagnitudes(
      x.abs(), static_cast<float>(divisor->getMagnitude()));
  return (x < 0).select(-rest, rest).value;
}

template <bool IsLeft>
static Value shift(Emitter &e, Value input, const NDArray &amounts) {
  Value powers =
      e.constant(amounts.map([](double bits) { return std::exp2(bits); }));
  return IsLeft ? e.mul(input, powers)
                : divideAndRound(e, input, powers, "floor");
}

template <Rounding R>
static Value roundTo(Emitter &e, Value input, std::monostate /*decimals*/) {
  return e.round(R, input);
}

/// `T` is `TensorValue` where a number would be an axis.
template <typename T>
static Value maximum(Emitter &e, T lhs, T rhs, std::monostate) {
  return e.maximum(lhs.value, rhs.value);
}

template <typename T>
static Value minimum(Emitter &e, T lhs, T rhs, std::monostate) {
  return e.minimum(lhs.value, rhs.value);
}

static Value clamp(Emitter &e, Value input, std::optional<double> min,
                   std::optional<double> max) {
  return e.clamp(input, min, max);
}

static Value clampByTensors(Emitter &e, Value input, std::optional<Value> min,
                            std::optional<Value> max) {
  Value raised = min ? e.maximum(input, *min) : input;
  return max ? e.minimum(raised, *max) : raised;
}

static Value clampMax(Emitter &e, Value input, Value max) {
  return e.minimum(input, max);
}

static Value relu(Emitter &e, Value input) { return e.relu(input); }

static Value relu6(Emitter &e, Value input) { return e.clamp(input, 0, 6); }

static Argument dropout(Emitter &e, const Argument &input, double probability,
                        bool training) {
  if (training && probability != 0)
    return pack(e.fail("this dropout is in training mode; call eval() on the "
                       "model"));
  return input;
}

void aten::addArithmeticConverters(ConverterTable &table) {
  constexpr ResultKind kArithmetic = ResultKind::Arithmetic;
  constexpr ResultKind kRounded = ResultKind::Rounded;
  constexpr ResultKind kSelected = ResultKind::Selected;
  table.startGroup("Arithmetic");
  table.add({"aten::add"}, add, kArithmetic);
  table.add({"aten::sub"}, sub, kArithmetic);
  table.add({"aten::rsub"}, rsub, kArithmetic);
  table.add({"aten::neg"}, neg, kArithmetic);
  table.add({"aten::abs"}, absolute, kArithmetic);
  table.add({"aten::sign", "aten::sgn"}, sign, kSelected);
  table.add({"aten::mul"}, mul, kArithmetic);
  table.add({"aten::div", "aten::true_divide"}, divide);
  table.add({"aten::div", "aten::floor_divide"}, divideAndRound,
            ResultKind::Promoted);
  table.add({"aten::remainder"}, remainderOfIntegers, ResultKind::Promoted);
  table.add({"aten::fmod"}, truncatedRemainder, ResultKind::Promoted);
  table.add({"aten::__lshift__", "aten::bitwise_left_shift"}, shift<true>,
            kArithmetic);
  table.add({"aten::__rshift__", "aten::bitwise_right_shift"}, shift<false>,
            ResultKind::Promoted);
  table.add({"aten::round"}, roundTo<Rounding::NearestEven>, kSelected);
  table.add({"aten::floor"}, roundTo<Rounding::Floor>, kSelected);
  table.add({"aten::ceil"}, roundTo<Rounding::Ceil>, kSelected);
  table.add({"aten::trunc"}, roundTo<Rounding::Trunc>, kSelected);
  table.add({"aten::maximum"}, maximum<Typed>, ResultKind::Promoted);
  table.add({"aten::max"}, maximum<TensorValue>, ResultKind::Promoted);
  table.add({"aten::minimum"}, minimum<Typed>, ResultKind::Promoted);
  table.add({"aten::min"}, minimum<TensorValue>, ResultKind::Promoted);
  table.add({"aten::clamp", "aten::clip", "aten::clamp_min", "aten::hardtanh",
             "quantized::clamp"},
            clamp, kRounded);
  table.add({"aten::clamp", "aten::clip", "aten::clamp_min"}, clampByTensors,
            kRounded);
  table.add({"aten::clamp_max"}, clampMax, kRounded);
  table.add({"aten::relu"}, relu, kSelected);
  table.add({"aten::relu6", "quantized::relu6"}, relu6, kRounded);
  table.add({"aten::dropout", "aten::feature_dropout", "aten::alpha_dropout"},
            dropout);
}
