//===- FloatFunctions.h - The definition of each f32 function ---*- C++ -*-===//
//
// Each function is a branch-free template over a number type `F`. The
// interpreter instantiates it with `Scalar`, which computes, and a lowering
// with a type that emits IR. So they do the same operations, each of which IEEE
// 754 defines exactly, and get the same bits. `Scalar` shows all that an `F`
// must offer. Where f32 would lose the result, a function widens it to f64.
//
// Results for NaN, infinities and zeros are those of C's functions. An error
// bound is in units in the last place (ulps) of the exact result, and holds for
// denormals too. It is the worst case against double precision, rounded up,
// among all floats with 2^-30 <= |x| < 2^21 and one in 101 of the rest.
//
// A fitted polynomial in f32 is a minimax fit that minimizes the relative error
// of the function that it serves. Its coefficients were rounded to f32 from the
// lowest up, and after each, the rest were fitted again.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_SUPPORT_FLOATFUNCTIONS_H
#define QTENSOR_SUPPORT_FLOATFUNCTIONS_H

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <span>
#include <utility>

namespace mlir::qtensor::functions {

/// An `F` that computes. It needs the default floating-point environment.
template <typename T>
class Scalar {
  /// Either side of an operator.
  struct Operand {
    Operand(Scalar scalar) : number(scalar.number) {}
    Operand(T number) : number(number) {}
    T number;
  };

public:
  /// The result of a comparison, which only `select` can use.
  struct Mask {
    bool isSet;
  };

  explicit Scalar(T number) : number(number) {}

  T value() const { return number; }
  Scalar constant(T value) const { return Scalar(value); }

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
  friend Scalar abs(Scalar x) { return Scalar(std::abs(x.number)); }
  friend Scalar copysign(Scalar magnitude, Scalar sign) {
    return Scalar(std::copysign(magnitude.number, sign.number));
  }
  friend Scalar sqrt(Scalar x) { return Scalar(std::sqrt(x.number)); }
  friend Scalar roundEven(Scalar x) { return Scalar(std::nearbyint(x.number)); }

  friend Scalar<double> widen(Scalar x) { return Scalar<double>(x.number); }
  friend Scalar<float> narrow(Scalar x) {
    return Scalar<float>(static_cast<float>(x.number));
  }

  // The rest are for f32 only.

  friend Scalar fma(Scalar a, Scalar b, Scalar c) {
    return Scalar(std::fma(a.number, b.number, c.number));
  }
  /// Returns the float whose sign and exponent are the last nine bits of `x`.
  friend Scalar shiftIntoExponent(Scalar x) {
    return Scalar(std::bit_cast<float>(std::bit_cast<uint32_t>(x.number)
                                       << kFractionBits));
  }
  /// Returns the exponent field, less its bias.
  friend Scalar exponentOf(Scalar x) {
    auto field = std::bit_cast<int32_t>(std::abs(x.number)) >> kFractionBits;
    return Scalar(static_cast<float>(field - kBias));
  }
  /// Returns the number in [1, 2) that has the fraction bits of `x`.
  friend Scalar mantissaOf(Scalar x) {
    int32_t fraction = std::bit_cast<int32_t>(x.number) & kFractionMask;
    return Scalar(std::bit_cast<float>(kBias << kFractionBits | fraction));
  }

private:
  static constexpr int32_t kBias = 127;
  static constexpr int32_t kFractionBits = 23;
  static constexpr int32_t kFractionMask = (1 << kFractionBits) - 1;

  T number;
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

/// Likewise in f64, which not every target can fuse.
template <typename Wide, size_t N>
Wide widePolynomial(Wide x, const double (&coefficients)[N]) {
  Wide sum = x.constant(coefficients[N - 1]);
  for (size_t degree = N - 1; degree-- > 0;)
    sum = sum * x + coefficients[degree];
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

/// A constant to 48 bits or more, as a sum.
struct TwoFloats {
  float high;
  float low;
};

constexpr TwoFloats splitConstant(double value) {
  auto high = static_cast<float>(value);
  return {high, static_cast<float>(value - high)};
}

constexpr TwoFloats kLn2 = splitConstant(std::numbers::ln2);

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

/// Beyond this, 2^x rounds to infinity, and 2^-x to 0.
constexpr float kExp2Saturation = 151.0F;

/// A sum with this is rounded to a whole number, and its last bits are that
/// number's biased exponent.
constexpr float kExponentShifter = 0x1.8p23F + 127;

/// A whole number, in the form from which its power of 2 is one shift. That of
/// NaN is any float, so it must only scale what is NaN too.
template <typename F>
struct Exponent {
  F shifted;

  /// Returns the one that is nearest to `x * factor`.
  static Exponent round(F x, F factor) {
    return {fma(x, factor, x.constant(kExponentShifter))};
  }
  static Exponent round(F x) { return {x + kExponentShifter}; }
  static Exponent roundLog2OfExp(F x) {
    return round(x, x.constant(std::numbers::log2e_v<float>));
  }

  F getValue() const { return shifted - kExponentShifter; }
  Exponent operator+(float whole) const { return {shifted + whole}; }
  /// For an exponent in [-127, 128], whose ends give 0 and infinity.
  F getPower() const { return shiftIntoExponent(shifted); }
  /// Returns two powers whose product is that of an exponent in [-252, 252].
  std::pair<F, F> getPowerInHalves() const {
    Exponent half = round(getValue(), shifted.constant(0.5F));
    return {half.getPower(), round(shifted - half.shifted).getPower()};
  }
};

/// The number `2^exponent * (1 + excess)`.
template <typename F>
struct SplitExp {
  Exponent<F> exponent;
  F excess;

  F join() const {
    auto [scale, rest] = exponent.getPowerInHalves();
    return fma(scale, excess, scale) * rest;
  }
};

/// Returns e^r - 1 for `r` in [-0.347, 0.347].
template <typename F>
F expm1OfSmall(F r) {
  // Fitted to (e^r - 1 - r) / r^2.
  F tail = polynomial(r, {0.49999997F, 0.16666546F, 0.041667435F, 0.0083662765F,
                          0.0013870707F});
  return fma(r * r, tail, r);
}

/// Splits e^x, for `x` in [kExpUnderflow, kExpOverflow] or NaN.
template <typename F>
SplitExp<F> splitExp(F x) {
  auto exponent = Exponent<F>::roundLog2OfExp(x);
  F n = exponent.getValue();
  F r = multiplyAdd(n, -kLn2.low, multiplyAdd(n, -kLn2.high, x));
  return {exponent, expm1OfSmall(r)};
}

/// Returns 2^x to 36 bits, within the range of f32.
template <typename Wide>
Wide wideExp2(Wide x) {
  x = atMost(atLeast(x, -kExp2Saturation), kExp2Saturation);
  Wide n = roundEven(x);
  // Taylor's series of e^r.
  Wide power =
      widePolynomial((x - n) * std::numbers::ln2,
                     {1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120,
                      1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880});
  auto whole = narrow(n);
  auto [half, rest] =
      Exponent<decltype(whole)>::round(whole).getPowerInHalves();
  return power * widen(half) * widen(rest);
}

/// Returns e^x - 1 for `x` in [-87, 88] or NaN. A zero may lose its sign.
template <typename F>
F expm1OfModerate(F x) {
  auto [exponent, excess] = splitExp(x);
  F scale = exponent.getPower();
  return fma(scale, excess, scale - 1.0F);
}

} // namespace detail

/// The error is at most 1.1 ulps.
template <typename F>
F exp(F x) {
  using namespace detail;
  return splitExp(atMost(atLeast(x, kExpUnderflow), kExpOverflow)).join();
}

/// Returns e^x for weighing terms, in two thirds of the operations. It is 0
/// below -87.7, and infinite above 88.3. Down to -87.3, where results become
/// denormal, the error is at most 3 ulps and a part in 2^28 for each unit of x.
template <typename F>
F quickExp(F x) {
  using namespace detail;
  // At these ends the exponents are -127 and 128.
  x = atMost(atLeast(x, -88.0F), 88.7F);
  auto exponent = Exponent<F>::roundLog2OfExp(x);
  F r = multiplyAdd(exponent.getValue(), -kLn2.high, x);
  // Fitted to e^r on [-0.347, 0.347].
  return exponent.getPower() *
         polynomial(r, {1.0F, 0.9999997F, 0.49999148F, 0.16667649F, 0.04189828F,
                        0.008289714F});
}

/// The error is at most 1.2 ulps, and none for a whole `x`.
template <typename F>
F exp2(F x) {
  using namespace detail;
  x = atMost(atLeast(x, -kExp2Saturation), kExp2Saturation);
  auto exponent = Exponent<F>::round(x);
  F r = x - exponent.getValue();
  F excess = expm1OfSmall(multiplyAdd(r, kLn2.high, r * kLn2.low));
  return SplitExp<F>{exponent, excess}.join();
}

/// The error is at most 1.6 ulps.
template <typename F>
F expm1(F x) {
  using namespace detail;
  auto [exponent, excess] =
      splitExp(atMost(atLeast(x, kExpm1Saturation), kExpOverflow));
  // The exponent may be 128, so half of the result is computed first.
  F scale = (exponent + -1.0F).getPower();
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
  F scale = (exponent + 32.0F).getPower();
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

/// Returns `(1 + erf(x / sqrt(2))) / 2`, in half the operations. Like that of
/// the formula, its error is absolute: at most 2e-7. The result lies in [0, 1].
template <typename F>
F normalCdf(F x) {
  using namespace detail;
  // Here the exponent is -127, which makes the tail 0.
  F a = atMost(abs(x), 12.292F);
  // Fitted to log2(2 * tail) / a, for the least absolute error of the tail.
  F slope = polynomial(a, {-1.1511168F, -0.45908278F, -0.052926652F,
                           0.0077239717F, -0.00064773083F, 1.7751503e-5F});
  Exponent<F> exponent{fma(slope, a, a.constant(kExponentShifter - 1))};
  F r = fma(slope, a, (kExponentShifter - 1) - exponent.shifted);
  // Fitted to 2^r on [-0.5, 0.5].
  F tail = exponent.getPower() *
           polynomial(r, {1.0F, 0.693147F, 0.24022247F, 0.05550711F,
                          0.009671291F, 0.0013269521F});
  return select(x > 0.0F, 1.0F - tail, tail);
}

/// The error is at most 0.6 ulps.
template <typename F>
F erfc(F x) {
  using namespace detail;
  // From 10.25 on, the result rounds to 0.
  auto a = widen(atMost(abs(x), 10.25F));
  auto t = 4.0 / (a + 4.0);
  // Chebyshev's interpolant of erfc(a) e^(a^2) / t, for `a` in [0, 10.25].
  auto scaled = widePolynomial(
      t, {0.14092120131871086, 0.14373419518748576, 0.11112734333819525,
          0.2703745172866764, -0.4052789958829428, 1.3990327711312256,
          -2.178798214673232, 2.772452994609441, -2.109714176699458,
          1.055795593951396, -0.19964722972368798});
  auto tail = scaled * t * wideExp2(a * a * -std::numbers::log2e);
  return select(x < 0.0F, narrow(2.0 - tail), narrow(tail));
}

//===----------------------------------------------------------------------===//
// Logarithms and powers
//===----------------------------------------------------------------------===//

namespace detail {

/// The number `2^exponent * (1 + excess)`, where `1 + excess` is within a
/// factor of sqrt(2) of 1.
template <typename F>
struct NearOne {
  F exponent;
  F excess;
};

template <typename F>
NearOne<F> splitNearOne(F mantissa, F exponent) {
  auto isHigh = mantissa > std::numbers::sqrt2_v<float>;
  return {select(isHigh, exponent + 1.0F, exponent),
          select(isHigh, mantissa * 0.5F, mantissa) - 1.0F};
}

/// Likewise for a positive `x`, which may be denormal.
template <typename F>
NearOne<F> splitNearOne(F x) {
  auto isDenormal = x < std::numeric_limits<float>::min();
  F normal = select(isDenormal, x * 0x1p23F, x);
  F exponent = exponentOf(normal);
  exponent = select(isDenormal, exponent - 23.0F, exponent);
  return splitNearOne(mantissaOf(normal), exponent);
}

/// Fitted to (ln(1 + f) - f) / f^2 on [-0.293, 0.4143].
template <typename F>
F logTail(F f) {
  return polynomial(f, {-0.49999988F, 0.33333325F, -0.2500161F, 0.20002005F,
                        -0.16608411F, 0.14180854F, -0.13248064F, 0.12912919F,
                        -0.076190256F});
}

/// Returns `ln(x) + correction`.
template <typename F>
F logOfSplit(NearOne<F> x, F correction) {
  auto [n, f] = x;
  F tail = logTail(f);
  F small = fma(f * f, tail, multiplyAdd(n, kLn2.low, correction));
  return multiplyAdd(n, kLn2.high, f + small);
}

/// Returns the logarithm of `x`, in the base in which that of e is `logOfE`.
template <typename F>
F logInBase(NearOne<F> x, double logOfE) {
  TwoFloats ofE = splitConstant(logOfE);
  TwoFloats ofTwo = splitConstant(logOfE * std::numbers::ln2);
  auto [n, f] = x;
  F tail = logTail(f);
  F small = multiplyAdd(f, ofE.low, n * ofTwo.low);
  small = multiplyAdd(f * f * tail, ofE.high, small);
  return multiplyAdd(n, ofTwo.high, multiplyAdd(f, ofE.high, small));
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
  return withLogLimits(x, logOfSplit(splitNearOne(x), x.constant(0.0F)));
}

/// The error is at most 1.2 ulps, and none for a power of two.
template <typename F>
F log2(F x) {
  using namespace detail;
  return withLogLimits(x, logInBase(splitNearOne(x), std::numbers::log2e));
}

/// The error is at most 1.2 ulps. The f32 that is nearest to a power of ten
/// gives its exponent, unless it is denormal.
template <typename F>
F log10(F x) {
  using namespace detail;
  return withLogLimits(x, logInBase(splitNearOne(x), std::numbers::log10e));
}

/// The error is at most 0.9 ulps.
template <typename F>
F log1p(F x) {
  using namespace detail;
  F sum = x + 1.0F;
  // What the sum lost to rounding, times the slope of the logarithm there.
  F correction = (x - (sum - 1.0F)) / sum;
  F exponent = exponentOf(sum);
  F result = withLogLimits(
      sum, logOfSplit(splitNearOne(mantissaOf(sum), exponent), correction));
  return select(x == 0.0F, x, result);
}

/// The error is at most 0.51 ulps, so a power that an f32 can hold is exact.
template <typename F>
F pow(F x, F y) {
  using namespace detail;
  using Limits = std::numeric_limits<float>;
  F a = abs(x);
  auto [n, f] = splitNearOne(a);
  // ln(1 + f) is 2 atanh(s), which has this series.
  auto s = widen(f) / (widen(f) + 2.0);
  auto series = widePolynomial(s * s, {1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9,
                                       1.0 / 11, 1.0 / 13, 1.0 / 15});
  auto logarithm =
      series * s * (2 * std::numbers::log2e) + widen(withLogLimits(a, n));
  // The largest f32 acts like infinity, but times zero it is no NaN.
  F finite = select(abs(y) == Limits::infinity(),
                    copysign(y.constant(Limits::max()), y), y);
  F magnitude = narrow(wideExp2(logarithm * widen(finite)));

  // This is 0 for an even exponent, and 1 for an odd one.
  F parity = abs(multiplyAdd(roundEven(finite * 0.5F), -2.0F, finite));
  F ofFraction = select(x < 0.0F, x.constant(Limits::quiet_NaN()), magnitude);
  ofFraction = select(a == Limits::infinity(), magnitude, ofFraction);
  F result = select(parity == 1.0F, copysign(magnitude, x),
                    select(parity == 0.0F, magnitude, ofFraction));
  F one = x.constant(1.0F);
  return select(y == 0.0F, one, select(x == 1.0F, one, result));
}

//===----------------------------------------------------------------------===//
// Trigonometric functions
//===----------------------------------------------------------------------===//

namespace detail {

constexpr TwoFloats kHalfPi = splitConstant(std::numbers::pi / 2);

/// The bits of 1 / (2 pi) that matter to an angle. Earlier ones would only add
/// whole turns, as in the method of Payne and Hanek.
struct TurnsPerRadian {
  float leastAngle;
  /// The first two have 29 bits, so their products with an f32 are exact.
  std::array<double, 3> parts;
};

constexpr std::array<TurnsPerRadian, 4> kTurnsPerRadian{{
    {0.0F, {0x1.45f306dp-3, 0x1.9391054p-32, 0x1.4fe13abe8fa9ap-61}},
    {0x1p54F, {0x1.9391054p-32, 0x1.4fe13abp-61, 0x1.d1f534ddc0db6p-90}},
    {0x1p83F, {0x1.4fe13abp-61, 0x1.d1f534dp-90, 0x1.b81b6c52b3279p-119}},
    {0x1p112F, {0x1.d1f534dp-90, 0x1.b81b6c5p-119, 0x1.5993c439041fep-150}},
}};

/// Returns `sin(x + phase * pi / 2)`, for a whole `phase`.
template <typename F>
F shiftedSin(F x, float phase) {
  auto angle = widen(x), size = abs(angle);
  auto getTurns = [&](size_t part) {
    auto factor = angle.constant(kTurnsPerRadian.front().parts[part]);
    for (const TurnsPerRadian &band : std::span(kTurnsPerRadian).subspan(1))
      factor = select(size >= band.leastAngle, angle.constant(band.parts[part]),
                      factor);
    return angle * factor;
  };
  auto coarse = getTurns(0), middle = getTurns(1), fine = getTurns(2);
  coarse = coarse - roundEven(coarse);
  // The nearest quarter turn cancels exactly, before the fine part joins.
  auto nearest = roundEven((coarse + middle) * 4.0) * 0.25;
  F r = narrow((coarse - nearest + middle + fine) * (2 * std::numbers::pi));
  F n = narrow(nearest - roundEven(nearest)) * 4.0F;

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

/// The error is at most 1.8 ulps, and the result lies in [-1, 1].
template <typename F>
F sin(F x) {
  return select(x == 0.0F, x, detail::shiftedSin(x, /*phase=*/0.0F));
}

/// The error is at most 1.9 ulps, and the result lies in [-1, 1].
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
  F complement = kHalfPi.high - (angle - kHalfPi.low);
  return copysign(select(isSteep, complement, angle), x);
}

} // namespace mlir::qtensor::functions

#endif // QTENSOR_SUPPORT_FLOATFUNCTIONS_H
