//===- Conversions.cpp - The cvt instruction ------------------------------===//

#include "Lanewise.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace qtensor::softgpu {

enum Rounding : uint32_t { Nearest, TowardZero, Down, Up };
constexpr const char *kRoundings[] = {"cvt.rn", "cvt.rz", "cvt.rm", "cvt.rp"};

template <typename T>
static T roundToIntegral(Variant rounding, T x) {
  return rounding.value == Nearest      ? std::nearbyint(x)
         : rounding.value == TowardZero ? std::trunc(x)
         : rounding.value == Down       ? std::floor(x)
                                        : std::ceil(x);
}

/// Rounds in a direction. A `long double` holds any source exactly.
template <typename To>
[[gnu::noinline]] static To roundDirected(Variant rounding, long double exact) {
  static_assert(std::numeric_limits<long double>::digits >= 64);
  To nearest = exact;
  bool isUp =
      rounding.value == Up || (rounding.value == TowardZero && exact < 0);
  if (isUp ? nearest < exact : nearest > exact)
    return std::nextafter(nearest, To(isUp ? INFINITY : -INFINITY));
  return canonicalize(nearest);
}

template <typename To, typename From>
static To convertToInteger(Variant rounding, From x) {
  using Limits = std::numeric_limits<To>;
  if (x != x)
    return sizeof(From) == 8 || sizeof(To) == 8
               ? To(1ull << (8 * sizeof(To) - 1))
               : 0;
  x = roundToIntegral(rounding, x);
  return x <= From(Limits::min())   ? Limits::min()
         : x >= From(Limits::max()) ? Limits::max()
                                    : To(x);
}

template <typename To, typename From>
static void addConversion(Operations &operations) {
  constexpr bool kFromFloat = std::is_floating_point_v<From>;
  constexpr bool kToFloat = std::is_floating_point_v<To>;
  auto define = [&](const std::string &name, Operation operation) {
    operation.numNarrowResults = !kToFloat && sizeof(To) < 8;
    operation.isSigned = std::is_signed_v<To>;
    operations[name + getSuffix<To>() + getSuffix<From>()] = operation;
  };
  if constexpr (!kFromFloat && !kToFloat) {
    define("cvt", lanewise([](From x) { return To(x); }));
    if constexpr (sizeof(To) < sizeof(From) && std::is_signed_v<From>)
      define("cvt.sat", lanewise([](From x) -> To {
               return std::clamp<From>(x, std::numeric_limits<To>::min(),
                                       std::numeric_limits<To>::max());
             }));
  } else if constexpr (!kToFloat) {
    for (uint32_t rounding : {Nearest, TowardZero, Down, Up})
      for (const char *ending : {"i", "i.sat"})
        define(kRoundings[rounding] + std::string(ending),
               lanewise(
                   [](Variant v, From x) { return convertToInteger<To>(v, x); },
                   rounding));
  } else if constexpr (std::is_same_v<To, From>) {
    for (uint32_t rounding : {Nearest, TowardZero, Down, Up})
      define(
          kRoundings[rounding] + std::string("i"),
          lanewise([](Variant v,
                      From x) { return canonicalize(roundToIntegral(v, x)); },
                   rounding));
  } else if constexpr (kFromFloat && sizeof(To) > sizeof(From)) {
    define("cvt", lanewise([](From x) { return To(x); }));
  } else {
    define("cvt.rn", lanewise([](From x) { return canonicalize(To(x)); }));
    for (uint32_t rounding : {TowardZero, Down, Up})
      define(kRoundings[rounding],
             lanewise([](Variant v, From x) { return roundDirected<To>(v, x); },
                      rounding));
  }
}

template <typename... Types>
static void addAllPairs(Operations &operations) {
  auto addTo = [&]<typename To>(To) {
    (addConversion<To, Types>(operations), ...);
  };
  (addTo(Types()), ...);
}

void addConversions(Operations &operations) {
  addAllPairs<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t,
              uint64_t, float, double>(operations);
}

} // namespace qtensor::softgpu
