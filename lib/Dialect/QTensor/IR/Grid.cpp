//===- Grid.cpp - The values that a tensor can hold -----------------------===//

#include "qtensor/Dialect/QTensor/IR/Grid.h"

#include "llvm/Support/Format.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

Interval Interval::of(IntegerType type) {
  unsigned width = type.getWidth();
  if (type.isUnsigned())
    return {0, static_cast<int64_t>(llvm::maxUIntN(width))};
  return {llvm::minIntN(width), llvm::maxIntN(width)};
}

IntegerType Interval::getSignedType(MLIRContext *context,
                                    unsigned minWidth) const {
  auto type = IntegerType::get(context, minWidth);
  return of(type).contains(*this) ? type : getSignedType(context, 2 * minWidth);
}

int Interval::getBitWidth() const {
  if (low >= 0)
    return std::max(llvm::bit_width<uint64_t>(high), 1);
  return 1 + llvm::bit_width<uint64_t>(std::max(-low - 1, high));
}

Interval Interval::operator*(Interval other) const {
  auto multiply = [](int64_t lhs, int64_t rhs) {
    constexpr double kBeyondLimit = 2.0 * kLimit;
    return static_cast<int64_t>(
        std::clamp(static_cast<double>(lhs) * static_cast<double>(rhs),
                   -kBeyondLimit, kBeyondLimit));
  };
  auto [least, greatest] =
      std::minmax({multiply(low, other.low), multiply(low, other.high),
                   multiply(high, other.low), multiply(high, other.high)});
  return {least, greatest};
}

Grid Grid::get(EpsAttr eps, Interval range, int64_t zeroPoint) {
  if (!eps || !range.isWithinLimit())
    return none();
  return {/*isInferred=*/true, eps, zeroPoint, range};
}

bool Grid::hasWholeSteps() const {
  std::optional<double> step = eps ? eps.getPerTensorStep() : std::nullopt;
  return step && *step == std::trunc(*step);
}

bool Grid::isTooWideForF32() const {
  double step = eps ? eps.getPerTensorStep().value_or(1) : 1;
  return std::max(step, 1.0) * static_cast<double>(range.getMagnitude()) >
         0x1p24;
}

constexpr double kFewUlps = 0x1p-21;

std::optional<int64_t> qtensor::snapToWhole(double count) {
  // Among large counts, a few ulps would take in values that are far from
  // whole.
  constexpr double kMaxDistance = 1.0 / 32;
  double whole = std::nearbyint(count);
  if (!(std::abs(whole) <= Interval::kLimit) ||
      std::abs(count - whole) >
          std::min(kFewUlps * std::abs(whole), kMaxDistance))
    return std::nullopt;
  return static_cast<int64_t>(whole);
}

bool qtensor::stepsAgree(EpsAttr lhs, EpsAttr rhs, Interval range) {
  auto magnitude = static_cast<double>(range.getMagnitude());
  auto stepAgrees = [&](double left, double right) {
    double difference = std::abs(left - right) / std::max(left, right);
    return difference <= kFewUlps && difference * magnitude < 0.5;
  };
  return llvm::equal(lhs.getFactors(), rhs.getFactors(),
                     [&](const EpsFactor &left, const EpsFactor &right) {
                       return left.axis == right.axis &&
                              llvm::equal(left.steps.asArrayRef(),
                                          right.steps.asArrayRef(), stepAgrees);
                     });
}

std::string qtensor::describeEps(EpsAttr eps) {
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::ListSeparator times(" times ");
  for (const EpsFactor &factor : eps.getFactors()) {
    auto [least, greatest] = std::ranges::minmax(factor.steps.asArrayRef());
    os << times << llvm::format("%.7g", least);
    if (factor.axis)
      os << llvm::format(" to %.7g", greatest) << " along axis "
         << *factor.axis;
  }
  return text;
}
