//===- Arithmetic.cpp - Converters of elementwise ops that can keep eps ---===//

#include "Converter.h"
#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"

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

Value aten::emitQuotient(Emitter &e, Value dividend, Value divisor,
                         Rounding rounding) {
  if (!dividend || !divisor)
    return {};
  std::optional<NDArray> known = getConstantNumbers(divisor);
  if (known && llvm::is_contained(known->getValues(), 0))
    return e.fail("this divides an integer by zero");
  if (!known) {
    // Ranges can decide an order, but not an equality.
    Real d{&e, divisor};
    Real isZero = (d > -1).min(d < 1);
    Size count = getTensorType(dividend).getNumElements();
    if (!count.isStatic())
      isZero = isZero.min(d.with(e.number(count)) > 0);
    e.failIf(isZero.value, describeInputs(divisor) +
                               " gives a divisor of zero for an integer");
  }
  return e.round(rounding, e.div(dividend, divisor));
}

/// Returns `x` as a sum of two floats of 12 bits, by Veltkamp's method.
static std::pair<Real, Real> splitBits(Real x) {
  Real spread = x * 4097, high = spread - (spread - x);
  return {high, x - high};
}

/// Returns where the whole number `q` is above the exact quotient of `a` and
/// `b`. Dekker's product gives the sign of the remainder.
static Real isAboveQuotient(Real q, Real a, Real b) {
  Emitter &e = *q.emitter;
  auto asFloats = [&](Real x) { return x.with(e.dropEps(x.value)); };
  q = asFloats(q).round(Rounding::NearestEven);
  a = asFloats(a);
  b = asFloats(b);
  // This keeps the parts of the product from overflow and underflow.
  Real scale = asFloats(
      (b.abs() > 0x1p60)
          .select(b.with(0x1p-40),
                  (b.abs() < 0x1p-60).select(b.with(0x1p40), b.with(1))));
  Real divisor = b * scale, product = q * divisor;
  auto [qHigh, qLow] = splitBits(q);
  auto [high, low] = splitBits(divisor);
  Real error = qHigh * high - product + qHigh * low + qLow * high + qLow * low;
  Real rest = (q == 0).select(a, a * scale - product - error);
  return (b > 0).select(rest < 0, rest > 0);
}

/// Whether the ops that lead to `value` show that it holds no infinity.
static bool isBounded(Value value, int depth = 0) {
  constexpr int kMaxDepth = 6;
  bool hasMin = false, hasMax = false;
  while (auto clamp = value.getDefiningOp<ClampOp>()) {
    hasMin |= std::isfinite(clamp.getBounds().first);
    hasMax |= std::isfinite(clamp.getBounds().second);
    value = clamp.getInput();
  }
  Operation *op = value.getDefiningOp();
  if ((hasMin && hasMax) || isa_and_present<QuantizeOp, DequantizeOp>(op))
    return true;
  if (std::optional<NDArray> known = getConstantElements(value))
    return known->isFinite();
  return op && depth < kMaxDepth &&
         (hasAnyTrait<IsLinear, IsBilinear, IsPooling>(op) || isSerialSum(op) ||
          isa<RoundOp>(op) || !getCopiedOperands(op).empty()) &&
         llvm::all_of(
             op->getOperands(),
             [&](Value operand) { return isBounded(operand, depth + 1); });
}

/// Whether no quotient by `divisor` is rounded up to a whole number, as long as
/// f32 holds the whole numbers around the dividend.
static bool hasExactFloors(double divisor) {
  return std::isnormal(divisor) &&
         (divisor == std::trunc(divisor) ||
          std::abs(divisor) == std::exp2(std::ilogb(divisor)));
}

/// Gives the floor of the exact quotient, so `1.0 // 0.1` is 9.
static Value floorDivideFloats(Real a, Real b) {
  if (!a.value || !b.value)
    return {};
  std::optional<NDArray> known = getConstantElements(b.value);
  auto isEveryDivisor = [&](bool (*test)(double)) {
    return known && llvm::all_of(known->getValues(), test);
  };
  // An infinity has no remainder, and so gives NaN, unless it is divided by 0.
  Real dividend = a;
  if (!isBounded(a.value)) {
    dividend = a + a * 0;
    if (!isEveryDivisor([](double d) { return d != 0; }))
      dividend = (b == 0).select(a, dividend);
  }
  Real q = (dividend / b).round(Rounding::Floor);
  if (!q.value || isEveryDivisor(hasExactFloors))
    return q.value;
  return isAboveQuotient(q, a, b).select(q - 1, q).value;
}

static Value divideAndRound(Emitter &e, Typed lhs, Typed rhs,
                            std::optional<StringRef> mode) {
  Rounding rounding = mode == "trunc" ? Rounding::Trunc : Rounding::Floor;
  if (isIntegral(lhs.dtype) && isIntegral(rhs.dtype))
    return emitQuotient(e, lhs.value, rhs.value, rounding);
  if (rounding == Rounding::Floor)
    return floorDivideFloats({&e, lhs.value}, {&e, rhs.value});
  return e.round(rounding, e.div(lhs.value, rhs.value));
}

static Value emitRemainder(Emitter &e, Value lhs, Value rhs,
                           Rounding rounding) {
  return e.sub(lhs, e.mul(emitQuotient(e, lhs, rhs, rounding), rhs));
}

static Value remainderOfIntegers(Emitter &e, Typed lhs, Typed rhs) {
  if (!getRange(lhs.dtype) || !getRange(rhs.dtype))
    return e.decline("a remainder is supported on integers only");
  Value rest = emitRemainder(e, lhs.value, rhs.value, Rounding::Floor);
  // This changes no value, but gives the range that an index needs.
  std::optional<NDArray> divisor = getConstantNumbers(rhs.value);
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
    return emitRemainder(e, lhs.value, rhs.value, Rounding::Trunc);
  std::optional<NDArray> divisor = getConstantElements(rhs.value);
  if (!divisor || divisor->getRank() != 0 ||
      !std::isnormal(static_cast<float>(divisor->getMagnitude())))
    return e.decline("fmod of floats needs a divisor that is a finite, nonzero "
                     "number");
  Real x{&e, e.dropEps(lhs.value)};
  Real rest = remainderOfMagnitudes(
      x.abs(), static_cast<float>(divisor->getMagnitude()));
  return (x < 0).select(-rest, rest).value;
}

/// An amount that is negative, or past the width, shifts all bits out.
template <bool IsLeft>
static Value shift(Emitter &e, const Argument &input, const Argument &by) {
  Dtype dtype = promote({input, by});
  Value value;
  NDArray amounts;
  if (!isIntegral(dtype) || !unpack(e, input, value) || !unpack(e, by, amounts))
    return e.decline("a shift needs integers, and a constant amount");
  int width = dtype == Dtype::Int64 ? 64 : getRange(dtype)->getBitWidth();
  Value powers = e.integers(amounts.map([&](double bits) {
    bool clears = bits < 0 || bits >= width;
    if (IsLeft)
      return clears ? 0 : std::exp2(bits);
    // No integer here has more bits than these.
    double most = std::min(width, std::ilogb(Interval::kLimit) - 1);
    return std::exp2(clears ? most : std::min(bits, most));
  }));
  return IsLeft ? e.mul(value, powers)
                : emitQuotient(e, value, powers, Rounding::Floor);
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

static Value clamp(Emitter &e, Value input, std::optional<OneElement> min,
                   std::optional<OneElement> max) {
  auto getBound = [&](std::optional<OneElement> bound) {
    input = bound ? bound->addAxesTo(e, input) : input;
    return bound ? std::optional(bound->value) : std::nullopt;
  };
  std::optional<double> low = getBound(min), high = getBound(max);
  // A bound of NaN gives NaN.
  if (std::isunordered(low.value_or(0), high.value_or(0)))
    return e.add(input, e.scalar(NAN));
  return e.clamp(input, low, high);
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
  table.add({"aten::div", "aten::true_divide"}, divide, ResultKind::Divided);
  table.add({"aten::div", "aten::floor_divide"}, divideAndRound, kArithmetic);
  table.add({"aten::remainder"}, remainderOfIntegers, kArithmetic);
  table.add({"aten::fmod"}, truncatedRemainder, kArithmetic);
  table.add({"aten::__lshift__", "aten::bitwise_left_shift"}, shift<true>,
            kArithmetic);
  table.add({"aten::__rshift__", "aten::bitwise_right_shift"}, shift<false>,
            kArithmetic);
  table.add({"aten::round"}, roundTo<Rounding::NearestEven>, kSelected);
  table.add({"aten::floor"}, roundTo<Rounding::Floor>, kSelected);
  table.add({"aten::ceil"}, roundTo<Rounding::Ceil>, kSelected);
  table.add({"aten::trunc"}, roundTo<Rounding::Trunc>, kSelected);
  table.add({"aten::maximum"}, maximum<Typed>, ResultKind::Promoted);
  table.add({"aten::max"}, maximum<TensorValue>, ResultKind::Promoted);
  table.add({"aten::minimum"}, minimum<Typed>, ResultKind::Promoted);
  table.add({"aten::min"}, minimum<TensorValue>, ResultKind::Promoted);
  table.add(
      {"aten::clamp", "aten::clip", "aten::clamp_min", "quantized::clamp"},
      clamp, kRounded);
  table.add({"aten::hardtanh"}, clamp, ResultKind::Filled);
  table.add({"aten::clamp", "aten::clip", "aten::clamp_min"}, clampByTensors,
            kRounded);
  table.add({"aten::clamp_max"}, clampMax, kRounded);
  table.add({"aten::relu"}, relu, kSelected);
  table.add({"aten::relu6", "quantized::relu6"}, relu6, kRounded);
  table.add({"aten::dropout", "aten::feature_dropout", "aten::alpha_dropout"},
            dropout);
}
