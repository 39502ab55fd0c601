//===- Spline.cpp - A real function, in integers --------------------------===//

#include "Spline.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the power of two with which `magnitude` needs `bits`.
static double getStepFor(double magnitude, int bits) {
  return std::ldexp(2, std::ilogb(magnitude + 0x1p-100) - bits);
}

static Grid getGridOfCodes(const AffineForm &form) {
  return getGrid(form.terms.front().codes);
}

Value FunctionEmitter::emitIndex(const AffineForm &position, int64_t count) {
  return rescaler.emitCodes(
      position,
      Grid::get(EpsAttr::getPerTensor(builder.getContext(), 1), {0, count - 1}),
      std::nullopt, Rounding::Floor);
}

AffineForm FunctionEmitter::emitGather(ArrayRef<double> values, double step,
                                       Value index) {
  int64_t rank = std::ssize(axes);
  auto eps = EpsAttr::getPerTensor(builder.getContext(), step);
  Value table = emitConstantCodes(
      builder, countSteps(NDArray::alongAxis(rank, rank - 1, values), eps),
      eps);
  return AffineForm::of(GatherOp::create(
      builder, getTensorType(table).withAxes(axes), table, index, rank - 1));
}

AffineForm FunctionEmitter::emitProduct(const AffineForm &lhs,
                                        const AffineForm &rhs) {
  Grid left = getGridOfCodes(lhs), right = getGridOfCodes(rhs);
  double step = *left.eps.getPerTensorStep() * *right.eps.getPerTensorStep();
  Grid grid = Grid::get(EpsAttr::getPerTensor(builder.getContext(), step),
                        left.range * right.range);
  Storage storage{grid.range.getSignedType(builder.getContext(), 32)};
  return AffineForm::of(MulOp::create(builder, storage.getType(axes, grid),
                                      lhs.terms.front().codes,
                                      rhs.terms.front().codes));
}

MaybeForm FunctionEmitter::emitTable(RealFunction function, Value codes) {
  Interval range = getGrid(codes).range;
  auto counts =
      llvm::to_vector_of<double>(llvm::seq_inclusive(range.low, range.high));
  NDArray values =
      function(NDArray::alongAxis(1, 0, counts) *
               NDArray::scalar(1, *getGrid(codes).eps.getPerTensorStep()));
  if (axes.empty() || !values.isFinite())
    return std::nullopt;
  AffineForm position{{{codes, number(1)}}, number(-counts.front())};
  double step = getStepFor(values.getMagnitude(), 24);
  AffineForm result = emitGather(values.getValues(), step,
                                 emitIndex(position, range.getCount()));
  result.error = step / 2;
  return result;
}

MaybeForm FunctionEmitter::emitPieces(const SplineFit &fit,
                                      const AffineForm &input) {
  constexpr int kValueBits = 28, kPositionBits = 28, kProductBits = 47;
  constexpr int kLeastFractionBits = 16, kMostFractionBits = 22;
  double step = getStepFor(fit.magnitude, kValueBits), largestFactor = step;
  for (ArrayRef<double> own : llvm::drop_begin(fit.coefficients))
    largestFactor += NDArray::alongAxis(1, 0, own).getMagnitude();
  int64_t count = fit.getNumPieces();
  int bits =
      std::min({kMostFractionBits,
                kPositionBits - static_cast<int>(llvm::Log2_64_Ceil(count)),
                kProductBits - 1 -
                    std::ilogb(largestFactor / step + SplineFit::kDegree)});
  if (bits < kLeastFractionBits)
    return std::nullopt;

  double fine = std::ldexp(1, -bits);
  AffineForm position =
      rescaler.emitOnStep(input.plus(number(-fit.start))
                              ->over(number(fit.width))
                              ->clamp(0, static_cast<double>(count)),
                          fine);
  Value index = emitIndex(position, count);
  AffineForm fraction = rescaler.emitOnStep(
      (position + *AffineForm::of(index).times(number(-1))).clamp(0, 1), fine);

  // Horner's rule, from the highest power that any piece has.
  MaybeForm result;
  for (ArrayRef<double> own : llvm::reverse(fit.coefficients)) {
    if (!result && own.data() != fit.coefficients.front().data() &&
        NDArray::alongAxis(1, 0, own).getMagnitude() <= step / 2)
      continue;
    AffineForm term = emitGather(own, step, index);
    result = result ? rescaler.emitOnStep(emitProduct(*result, fraction) + term,
                                          step, Rounding::Floor)
                    : term;
  }

  double inputStep = fine * fit.width;
  auto addLine = [&](double from, double slope, double min, double max) {
    if (slope == 0)
      return;
    AffineForm beyond = input.plus(number(-from))->clamp(min, max);
    double own =
        std::max(fine * fit.width, getStepFor(beyond.getMagnitude(), 30));
    inputStep = std::max(inputStep, own);
    result = *result + *rescaler.emitOnStep(beyond, own).times(number(slope));
  };
  addLine(fit.start, fit.slopeBelow, -HUGE_VAL, 0);
  addLine(fit.getEnd(), fit.slopeAbove, 0, HUGE_VAL);
  result->error = fit.error + 2 * SplineFit::kDegree * step +
                  fit.steepness * (input.error + inputStep);
  return result;
}

/// A reciprocal or a logarithm needs pieces that grow with its input. They are
/// of one width in `e + m - 1`, for an input of `m * 2^e` with `m` from 1 to 2.
MaybeForm FunctionEmitter::emitByOctaves(RealFunction function,
                                         const AffineForm &input) {
  constexpr double kMaxRatio = 1 << 13;
  auto [low, high] = input.getBounds();
  double base = low > 0 ? std::ldexp(1, std::ilogb(low)) : 0;
  if (!(high / base < kMaxRatio) || base == 0)
    return std::nullopt;
  int last = std::ilogb(high / base);
  std::optional<SplineFit> fit = SplineFit::fit(
      [&](const NDArray &positions) {
        return function(positions.map([&](double position) {
          double exponent = std::floor(position);
          return base * std::ldexp(1 + position - exponent,
                                   static_cast<int>(exponent));
        }));
      },
      0, last + 1);
  if (!fit)
    return std::nullopt;

  SmallVector<double> exponents, scales;
  for (int64_t whole :
       llvm::seq_inclusive<int64_t>(1, std::llrint(high / base))) {
    exponents.push_back(llvm::Log2_64(whole));
    scales.push_back(std::ldexp(1, -static_cast<int>(exponents.back())));
  }
  // Its product with a scale must stay within the limit of a range.
  double step = std::ldexp(1, -std::min(26, 46 - 2 * last));
  AffineForm ratio = rescaler.emitOnStep(*input.over(number(base)), step);
  Value index = emitIndex(*ratio.plus(number(-1)), std::ssize(scales));
  AffineForm mantissa =
      emitProduct(ratio, emitGather(scales, scales.back(), index));
  AffineForm position =
      *(mantissa + emitGather(exponents, 1, index)).plus(number(-1));
  position.error = input.error / base + step;
  return emitPieces(*fit, position);
}

MaybeForm FunctionEmitter::emitSpline(RealFunction function,
                                      const AffineForm &input) {
  if (axes.empty())
    return std::nullopt;
  auto [low, high] = input.getBounds();
  std::optional<SplineFit> fit = SplineFit::fit(function, low, high);
  return fit ? emitPieces(*fit, input) : emitByOctaves(function, input);
}
