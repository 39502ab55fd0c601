//===- FloatFunctions.h - The definition of each f32 function ---*- C++ -*-===//
//
// Each function is a branch-free template over a number type `F`. The
// interpreter instantiates it with `Scalar`, which computes, and a lowering
// with a type that emits IR. So they do the same operations, each of which IEEE
// 754 defines exactly, and get the same bits. `Scalar` shows all that an `F`
// must offer.
//
// Results for NaN, infinities and zeros are those of C's functions. An error
// bound is in units in the last place (ulps) of the exact result, and holds for
// denormals too. It is the worst case against double precision, rounded up,
// among all floats with 2^-30 <= |x| < 2^21 and one in 101 of the rest.
//
// Each polynomial is a minimax fit that minimizes the relative error of the
// function that it serves. Its coefficients were rounded to f32 from the lowest
// up, and after each, the rest were fitted again.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_SUPPORT_FLOATFUNCTIONS_H
#define QTENSOR_SUPPORT_FLOATFUNCTIONS_H

#include <bit>
#include <cassert>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <numbers>

namespace mlir::qtensor::functions {

/// An `F` that computes. It needs the default floating-point environment.
class Scalar {
  /// Either side of an operator.
  struct Operand {
    Operand(Scalar scalar) : number(scalar.number) {}
    Operand(float number) : number(number) {}
    float number;
  };

public:
  /// The result of a comparison, which only `select` can use.
  struct Mask {
    bool isSet;
  };

  explicit Scalar(float number) : number(number) {}

  float value() const { return number; }
  Scalar constant(float value) const { return Scalar(value); }

  Scalar operator-() const { return Scalar(-number); }
  friend Scalar operator+(Operand a, Operand b) {
    return Scalar(a.number + b.number);
  }
  friend Scalar operator-(Operand a, Operand b) {
    return Scalar(a.number - b.number);
  }
  friend Scalar operator*(Operand a, Operand b) {
    return Scalar(a.number * b.number);
  }
  friend Scalar operator/(Operand a, Operand b) {
    return Scalar(a.number / b.number);
  }

  Mask operator<(Operand other) const { return {number < other.number}; }
  Mask operator>(Operand other) const { return {number > other.number}; }
  Mask operator<=(Operand other) const { return {number <= other.number}; }
  Mask operator>=(Operand other) const { return {number >= other.number}; }
  Mask operator==(Operand other) const { return {number == other.number}; }
  Mask operator!=(Operand other) const { return {number != other.number}; }

  friend Scalar select(Mask mask, Scalar ifSet, Scalar ifClear) {
    return mask.isSet ? ifSet : ifClear;
  }
  friend Scalar fma(Scalar a, Scalar b, Scalar c) {
    return Scalar(std::fma(a.number, b.number, c.number));
  }
  friend Scalar abs(Scalar x) { return Scalar(std::abs(x.number)); }
  friend Scalar copysign(Scalar magnitude, Scalar sign) {
    return Scalar(std::copysign(magnitude.number, sign.number));
  }
  friend Scalar sqrt(Scalar x) { return Scalar(std::sqrt(x.number)); }
  friend Scalar roundEven(Scalar x) { return Scalar(std::nearbyint(x.number)); }

  /// Returns 2^n, for a whole `n` in [-126, 127].
  friend Scalar twoToThe(Scalar n) {
    assert(-kBias < n.number && n.number <= kBias && "not a normal exponent");
    return fromFields(static_cast<int32_t>(n.number), /*fraction=*/0);
  }
  /// Returns the exponent field, less its bias.
  friend Scalar exponentOf(Scalar x) {
    auto field = std::bit_cast<int32_t>(std::abs(x.number)) >> kFractionBits;
    return Scalar(static_cast<float>(field - kBias));
  }
  /// Returns the number in [1, 2) that has the fraction bits of `x`.
  friend Scalar mantissaOf(Scalar x) {
    return fromFields(/*exponent=*/0,
                      std::bit_cast<int32_t>(x.number) & kFractionMask);
  }

private:
  static constexpr int32_t kBias = 127;
  static constexpr int32_t kFractionBits = 23;
  static constexpr int32_t kFractionMask = (1 << kFractionBits) - 1;

  static Scalar fromFields(int32_t exponent, int32_t fraction) {
    return Scalar(
        std::bit_cast<float>((exponent + kBias) << kFractionBits | fraction));
  }

  float number;
};

namespace detail {

/// Evaluates by Horner's rule. The constant term comes first.
template <typename F, size_t N>
F polynomial(F x, const float (&coefficients)[N]) {
  F sum = x.constant(coefficients[N - 1]);
  for (size_t degree = N - 1; degree-- > 0;)
    sum = fma(sum, x, x.constant(coefficients[degree]));
  return sum;
}

/// Returns `x * factor + addend`, rounded once.
template <typename F>
F multiplyAdd(F x, float factor, F addend) {
  return fma(x, x.constant(factor), addend);
}

/// These two keep NaN.
template <typename F>
F atLeast(F x, float low) {
  return select(x < low, x.constant(low), x);
}
template <typename F>
F atMost(F x, float high) {
  return select(x > high, x.constant(high), x);
}

/// The sum of these two is ln 2, to 53 bits.
constexpr float kLn2High = std::numbers::ln2_v<float>;
constexpr float kLn2Low = -1.9046542e-9F;

} // namespace detail

//===----------------------------------------------------------------------===//
// Exact functions
//===----------------------------------------------------------------------===//

template <typename F>
F floor(F x) {
  F nearest = roundEven(x);
  return select(nearest > x, nearest - 1.0F, nearest);
}

template <typename F>
F ceil(F x) {
  return -functions::floor(-x);
}

template <typename F>
F trunc(F x) {
  return copysign(functions::floor(abs(x)), x);
}

//===----------------------------------------------------------------------===//
// Exponentials
//===----------------------------------------------------------------------===//

namespace detail {

/// Below this, e^x rounds to 0.
constexpr float kExpUnderflow = -104.0F;
/// Above this, e^x rounds to infinity.
constexpr float kExpOverflow = 89.0F;
/// Below this, e^x - 1 rounds to -1.
constexpr float kExpm1Saturation = -18.0F;

/// The number `2^exponent * (1 + excess)`.
template <typename F>
struct SplitExp {
  F exponent;
  F excess;
};

/// Splits e^x, for `x` in [kExpUnderflow, kExpOverflow]. Of a NaN, the excess
/// is NaN but the exponent is 0, which keeps it fit for `twoToThe`.
template <typename F>
SplitExp<F> splitExp(F x) {
  F n = roundEven(x * std::numbers::log2e_v<float>);
  F r = multiplyAdd(n, -kLn2Low, multiplyAdd(n, -kLn2High, x));
  // Fitted to (e^r - 1 - r) / r^2 on [-0.347, 0.347].
  F tail = polynomial(r, {0.49999997F, 0.16666546F, 0.041667435F, 0.0083662765F,
                          0.0013870707F});
  // A second clamp that drops NaN would not do: LLVM 21 merges it, wrongly,
  // into a caller's clamp that keeps NaN.
  F exponent = select(x != x, x.constant(0.0F), n);
  return {exponent, fma(r * r, tail, r)};
}

/// Returns e^x - 1 for `x` in [-87, 88] or NaN. A zero may lose its sign.
template <typename F>
F expm1OfModerate(F x) {
  auto [exponent, excess] = splitExp(x);
  F scale = twoToThe(exponent);
  return fma(scale, excess, scale - 1.0F);
}

} // namespace detail

/// The error is at most 1.1 ulps.
template <typename F>
F exp(F x) {
  using namespace detail;
  auto [exponent, excess] =
      splitExp(atMost(atLeast(x, kExpUnderflow), kExpOverflow));
  // The exponent may lie outside the normal range, but its halves cannot.
  F half = roundEven(exponent * 0.5F);
  F scale = twoToThe(half);
  return fma(scale, excess, scale) * twoToThe(exponent - half);
}

/// The error is at most 1.6 ulps.
template <typename F>
F expm1(F x) {
  using namespace detail;
  auto [exponent, excess] =
      splitExp(atMost(atLeast(x, kExpm1Saturation), kExpOverflow));
  // The exponent may be 128, so half of the result is computed first.
  F scale = twoToThe(exponent - 1.0F);
  F result = fma(scale, excess, scale - 0.5F) * 2.0F;
  return select(abs(x) < 0x1p-24F, x, result);
}

/// The error is at most 2.6 ulps, and the result lies in [-1, 1].
template <typename F>
F tanh(F x) {
  using namespace detail;
  // From 10 on, the result rounds to 1.
  F grown = expm1OfModerate(atMost(abs(x), 10.0F) * 2.0F);
  return copysign(grown / (grown + 2.0F), x);
}

/// The error is at most 2.5 ulps, and the result lies in [0, 1].
template <typename F>
F sigmoid(F x) {
  using namespace detail;
  auto [exponent, excess] = splitExp(atLeast(-abs(x), kExpUnderflow));
  // This is e^-|x|, which cannot overflow. The offset keeps the scale normal.
  F scale = twoToThe(exponent + 32.0F);
  F decay = fma(scale, excess, scale) * 0x1p-32F;
  return select(x < 0.0F, decay, x.constant(1.0F)) / (decay + 1.0F);
}

/// The error is at most 2.5 ulps, and the result lies in [-1, 1].
template <typename F>
F erf(F x) {
  using namespace detail;
  // From 4 on, the result rounds to 1.
  F a = atMost(abs(x), 4.0F);
  // Fitted to -ln(1 - erf(a)) / a - 1 on [0, 4].
  F tail = polynomial(a, {0.12837921F, 0.63661623F, 0.10281726F, -0.019332325F,
                          0.00022324215F, 0.001237897F, -0.00037594474F,
                          4.002954e-5F});
  return copysign(expm1OfModerate(-fma(a, tail, a)), x);
}

//===----------------------------------------------------------------------===//
// Logarithms
//===----------------------------------------------------------------------===//

namespace detail {

/// Returns `ln(mantissa * 2^exponent) + correction`, for a mantissa in [1, 2).
template <typename F>
F logOfParts(F mantissa, F exponent, F correction) {
  auto isHigh = mantissa > std::numbers::sqrt2_v<float>;
  F f = select(isHigh, mantissa * 0.5F, mantissa) - 1.0F;
  F n = select(isHigh, exponent + 1.0F, exponent);
  // Fitted to (ln(1 + f) - f) / f^2 on [-0.293, 0.4143].
  F tail = polynomial(f, {-0.49999988F, 0.33333325F, -0.2500161F, 0.20002005F,
                          -0.16608411F, 0.14180854F, -0.13248064F, 0.12912919F,
                          -0.076190256F});
  F small = fma(f * f, tail, multiplyAdd(n, kLn2Low, correction));
  return multiplyAdd(n, kLn2High, f + small);
}

/// Returns `logarithm` if `x` is positive and finite, or else ln(x).
template <typename F>
F withLogLimits(F x, F logarithm) {
  using Limits = std::numeric_limits<float>;
  F result = select(x < Limits::infinity(), logarithm, x);
  result = select(x == 0.0F, x.constant(-Limits::infinity()), result);
  return select(x < 0.0F, x.constant(Limits::quiet_NaN()), result);
}

} // namespace detail

/// The error is at most 0.9 ulps.
template <typename F>
F log(F x) {
  using namespace detail;
  auto isDenormal = x < std::numeric_limits<float>::min();
  F normal = select(isDenormal, x * 0x1p23F, x);
  F exponent = exponentOf(normal);
  exponent = select(isDenormal, exponent - 23.0F, exponent);
  return withLogLimits(
      x, logOfParts(mantissaOf(normal), exponent, x.constant(0.0F)));
}

/// The error is at most 0.9 ulps.
template <typename F>
F log1p(F x) {
  using namespace detail;
  F sum = x + 1.0F;
  // What the sum lost to rounding, times the slope of the logarithm there.
  F correction = (x - (sum - 1.0F)) / sum;
  F exponent = exponentOf(sum);
  F result =
      withLogLimits(sum, logOfParts(mantissaOf(sum), exponent, correction));
  return select(x == 0.0F, x, result);
}

//===----------------------------------------------------------------------===//
// Trigonometric functions
//===----------------------------------------------------------------------===//

namespace detail {

/// The sum of these three is pi / 2, to 76 bits.
constexpr float kHalfPiHigh = std::numbers::pi_v<float> / 2;
constexpr float kHalfPiMiddle = -4.371139e-8F;
constexpr float kHalfPiLow = -1.7151245e-15F;

/// Returns `x - n * pi / 2`.
template <typename F>
F subtractQuarterTurns(F x, F n) {
  for (float part : {kHalfPiHigh, kHalfPiMiddle, kHalfPiLow})
    x = multiplyAdd(n, -part, x);
  return x;
}

/// Returns `sin(x + phase * pi / 2)`, for a whole `phase`.
template <typename F>
F shiftedSin(F x, float phase) {
  constexpr float kQuarterTurnsPerRadian = 2 * std::numbers::inv_pi_v<float>;
  // The count of quarter turns in a large angle is too coarse to reduce it in
  // one step, so whole turns go first.
  F turns = roundEven(x * (kQuarterTurnsPerRadian / 4));
  F unwound = subtractQuarterTurns(x, turns * 4.0F);
  F angle = select(abs(x) > 0x1p20F, unwound, x);
  F n = roundEven(angle * kQuarterTurnsPerRadian);
  // Only a huge angle leaves a remainder that the clamp changes.
  F r = atMost(atLeast(subtractQuarterTurns(angle, n), -0.9F), 0.9F);

  // Fitted to (sin(r) - r) / r^3 and (cos(r) - 1) / r^2 on [-0.9, 0.9].
  F square = r * r;
  F sineTail = polynomial(square, {-0.16666639F, 0.00833129F, -0.00019411548F});
  F sine = fma(r * square, sineTail, r);
  F cosine = polynomial(
      square, {1.0F, -0.5F, 0.04166662F, -0.0013886187F, 2.4318828e-5F});

  F shifted = n + phase;
  F quadrant = multiplyAdd(functions::floor(shifted * 0.25F), -4.0F, shifted);
  F unsignedResult = select(abs(quadrant - 2.0F) == 1.0F, cosine, sine);
  return select(quadrant >= 2.0F, -unsignedResult, unsignedResult);
}

} // namespace detail

/// The error is at most 1.8 ulps for |x| <= 2^20. Beyond, the absolute error
/// is at most 2^-22 + 2^-46 |x|. The result lies in [-1, 1].
template <typename F>
F sin(F x) {
  return select(x == 0.0F, x, detail::shiftedSin(x, /*phase=*/0.0F));
}

/// The error is at most 1.9 ulps for |x| <= 2^20. Beyond, it is that of `sin`.
/// The result lies in [-1, 1].
template <typename F>
F cos(F x) {
  return detail::shiftedSin(x, /*phase=*/1.0F);
}

/// The error is at most 1.6 ulps.
template <typename F>
F atan(F x) {
  using namespace detail;
  F a = abs(x);
  auto isSteep = a > 1.0F;
  F t = select(isSteep, 1.0F / a, a);
  F square = t * t;
  // Fitted to (atan(t) - t) / t^3 on [0, 1].
  F tail = polynomial(square,
                      {-0.33333153F, 0.19993767F, -0.14211003F, 0.10665787F,
                       -0.07551737F, 0.04320623F, -0.01636454F, 0.0029198774F});
  F angle = fma(t * square, tail, t);
  F complement = kHalfPiHigh - (angle - kHalfPiMiddle);
  return copysign(select(isSteep, complement, angle), x);
}

} // namespace mlir::qtensor::functions

#endif // QTENSOR_SUPPORT_FLOATFUNCTIONS_H
