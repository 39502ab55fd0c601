//===- SplineFit.cpp - Fit cubics to a function ---------------------------===//

#include "SplineFit.h"

#include <numbers>

using namespace mlir;
using namespace mlir::qtensor;

constexpr int kNumCoefficients = SplineFit::kDegree + 1;
constexpr int64_t kMaxPieces = 512;
/// The least number of points at which a fit is held against its function.
constexpr int64_t kNumSamples = 1 << 12;

/// Returns the function at the ends of `count` equal parts of an interval.
static NDArray sampleEvenly(RealFunction function, double low, double high,
                            int64_t count) {
  return function(NDArray::tabulate(count + 1, [&](ArrayRef<int64_t> index) {
    return std::lerp(low, high, static_cast<double>(index[0]) / count);
  }));
}

static double getTolerance(double magnitude) {
  // An activation that grows without bound is mostly used near 0.
  return std::max(0x1p-22 * std::min(magnitude, 4.0), 0x1p-26 * magnitude);
}

/// Returns the round number, nearest to 0, from which `function` is a straight
/// line up to `end`, or else `end`. `sign` is the way that it looks.
static double findStraightFrom(RealFunction function, double begin, double end,
                               double sign, double tolerance) {
  for (int step = -8; step < 2 * 48; ++step) {
    // 1, 1.5, 2, 3, 4, 6 and so on.
    double from = sign * std::ldexp(step % 2 == 0 ? 1 : 1.5, step >> 1);
    if (sign * from >= sign * end)
      break;
    if (sign * from < sign * begin)
      continue;
    // A sum's range is far wider than its usual values, so evenly spaced
    // samples would step over a bump near 0. These grow by a ratio.
    double ratio = end / from;
    NDArray shares =
        NDArray::tabulate(kNumSamples + 1, [&](ArrayRef<int64_t> index) {
          double power = static_cast<double>(index[0]) / kNumSamples;
          return (std::pow(ratio, power) - 1) / (ratio - 1);
        });
    auto spread = [&](double first, double last) {
      return shares.map(
          [&](double share) { return std::lerp(first, last, share); });
    };
    NDArray values = function(spread(from, end));
    NDArray line =
        spread(values.getValues().front(), values.getValues().back());
    if ((values - line).getMagnitude() <= tolerance)
      return from;
  }
  return end;
}

/// Returns the coefficients of the polynomial through `values` at `nodes`.
static std::array<double, kNumCoefficients>
interpolate(ArrayRef<double> nodes, ArrayRef<double> values) {
  // Newton's divided differences, which are then multiplied out.
  std::array<double, kNumCoefficients> result;
  llvm::copy(values, result.begin());
  for (int order = 1; order < kNumCoefficients; ++order)
    for (int i = SplineFit::kDegree; i >= order; --i)
      result[i] = (result[i] - result[i - 1]) / (nodes[i] - nodes[i - order]);
  for (int node = SplineFit::kDegree - 1; node >= 0; --node)
    for (int i = node; i < SplineFit::kDegree; ++i)
      result[i] -= nodes[node] * result[i + 1];
  return result;
}

/// Gives `fit` its `count` pieces, and measures them. Returns false if the
/// function is not finite on them.
static bool fitPieces(SplineFit &fit, RealFunction function, int64_t count) {
  // Interpolating at Chebyshev's nodes is close to the best fit.
  std::array<double, kNumCoefficients> nodes;
  for (auto [i, node] : llvm::enumerate(nodes))
    node = (1 - std::cos(std::numbers::pi * (i + 0.5) / kNumCoefficients)) / 2;
  NDArray values = function(
      NDArray::tabulate(count * kNumCoefficients, [&](ArrayRef<int64_t> index) {
        int64_t piece = index[0] / kNumCoefficients;
        return fit.start +
               fit.width * (piece + nodes[index[0] % kNumCoefficients]);
      }));
  int64_t perPiece = std::max<int64_t>(kNumSamples / count, 16);
  NDArray exact = sampleEvenly(function, fit.start,
                               fit.start + fit.width * count, count * perPiece);
  if (!values.isFinite() || !exact.isFinite())
    return false;

  fit.magnitude = exact.getMagnitude();
  for (int64_t piece : llvm::seq(count)) {
    auto own = interpolate(nodes, values.getValues().slice(
                                      piece * kNumCoefficients, nodes.size()));
    for (auto [all, coefficient] : llvm::zip_equal(fit.coefficients, own))
      all.push_back(coefficient);
    ArrayRef<double> samples =
        exact.getValues().slice(piece * perPiece, perPiece + 1);
    for (auto [i, sample] : llvm::enumerate(samples)) {
      double position = static_cast<double>(i) / perPiece, value = 0;
      for (double coefficient : llvm::reverse(own))
        value = value * position + coefficient;
      fit.error = std::max(fit.error, std::abs(value - sample));
      if (i != 0)
        fit.steepness =
            std::max(fit.steepness,
                     std::abs(sample - samples[i - 1]) * perPiece / fit.width);
    }
  }
  return true;
}

std::optional<SplineFit> SplineFit::fit(RealFunction function, double low,
                                        double high) {
  NDArray all = sampleEvenly(function, low, high, kNumSamples);
  if (!all.isFinite())
    return std::nullopt;
  // The errors on a line all have one sign, and a sum may have many of them.
  double lineTolerance = getTolerance(all.getMagnitude()) / 64;
  lineTolerance = std::min(lineTolerance, getTolerance(4) / 64);
  double first = findStraightFrom(function, high, low, -1, lineTolerance);
  double last = findStraightFrom(function, low, high, 1, lineTolerance);

  auto getSlope = [&](double from, double to) {
    NDArray ends = sampleEvenly(function, from, to, 1);
    double rise = ends.getValues()[1] - ends.getValues()[0];
    return to <= from || std::abs(rise) <= lineTolerance ? 0
                                                         : rise / (to - from);
  };
  // Even a single point gets a piece of some width.
  double span = std::max(last - first, std::abs(first) / 16);
  for (int exponent = span > 0 ? std::ilogb(span) : 0;; --exponent) {
    double width = std::ldexp(1, exponent);
    SplineFit fit{std::floor(first / width) * width, width};
    double count = std::max(std::ceil((last - fit.start) / width), 1.0);
    if (count > kMaxPieces || width < 0x1p-100)
      return std::nullopt;
    if (!fitPieces(fit, function, static_cast<int64_t>(count)) ||
        fit.error > getTolerance(fit.magnitude))
      continue;
    fit.slopeBelow = getSlope(low, fit.start);
    fit.slopeAbove = getSlope(fit.getEnd(), high);
    fit.steepness = std::max(
        {fit.steepness, std::abs(fit.slopeBelow), std::abs(fit.slopeAbove)});
    fit.error += 2 * lineTolerance;
    return fit;
  }
}
