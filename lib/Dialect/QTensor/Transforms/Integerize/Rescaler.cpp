//===- Rescaler.cpp - Compute the value of an affine form -----------------===//

#include "Rescaler.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

using Term = AffineForm::Term;

//===----------------------------------------------------------------------===//
// Storage
//===----------------------------------------------------------------------===//

Storage Storage::forActivation(MLIRContext *context, Interval range) {
  auto byte = IntegerType::get(context, 8, IntegerType::Unsigned);
  range = range.hull({});
  if (Interval::of(byte).contains(range.shiftBy(-range.low)))
    return {byte, -range.low};
  return {range.getSignedType(context)};
}

Storage Storage::forCaller(MLIRContext *context, Grid grid) {
  Storage usual = forActivation(context, grid.range);
  Interval codes = grid.range.hull({}).shiftBy(grid.zeroPoint);
  auto byte = IntegerType::get(context, 8, IntegerType::Unsigned);
  Storage own{Interval::of(byte).contains(codes) ? byte
                                                 : codes.getSignedType(context),
              grid.zeroPoint};
  return own.elementType.getWidth() <= usual.elementType.getWidth() ? own
                                                                    : usual;
}

Storage Storage::of(Value codes) {
  return {cast<IntegerType>(getTensorType(codes).getElementType()),
          getGrid(codes).zeroPoint};
}

QTensorType Storage::getType(ArrayRef<Axis> axes, Grid grid) const {
  grid.zeroPoint = zeroPoint;
  return QTensorType::get(axes, elementType, grid);
}

Value qtensor::emitConstantCodes(ImplicitLocOpBuilder &builder,
                                 const NDArray &counts, EpsAttr eps,
                                 std::optional<Storage> storage) {
  if (!storage)
    return emitConstantCodes(builder, counts.narrow(builder.getI64Type()), eps);
  auto [low, high] = counts.getBounds();
  Interval range{static_cast<int64_t>(low), static_cast<int64_t>(high)};
  auto zeroPoint = static_cast<double>(storage->zeroPoint);
  return ConstantOp::create(
      builder, counts.map([&](double n) { return n + zeroPoint; }),
      storage->elementType, Grid::get(eps, range, storage->zeroPoint));
}

//===----------------------------------------------------------------------===//
// Float sums
//===----------------------------------------------------------------------===//

/// Bounds the error of the f32 sum wherever it lies within `resultRange`.
/// Elsewhere the clamp hides the error.
static double getF32ErrorBound(const AffineForm &form, Interval resultRange) {
  double total = form.offset.getMagnitude(), largest = 0;
  for (const Term &term : form.terms) {
    double magnitude = term.multiplier.getMagnitude() * term.getMaxCount();
    total += std::min(largest, magnitude);
    largest = std::max(largest, magnitude);
  }
  // To land in the range, the largest term can only cancel the others.
  total += std::min(largest,
                    total + static_cast<double>(resultRange.getMagnitude()));
  // A term is rounded as a code and as a multiplier, and each step rounds once.
  return 0x1p-24 * total * static_cast<double>(form.terms.size() + 2);
}

/// Whether f32 holds every constant with full precision.
static bool fitsF32(const AffineForm &form) {
  return form.allConstants([](double value) {
    return value == 0 || std::isnormal(static_cast<float>(value));
  });
}

/// Whether `steps` is made of plain integers, as in `n // 10000`.
static bool isIntegerArithmetic(const AffineForm &steps) {
  return llvm::all_of(steps.terms, [](const Term &term) {
    return getGrid(term.codes).hasWholeSteps();
  });
}

/// Whether f32 would round a term of `form` that something else may cancel.
static bool mayCancel(const AffineForm &form) {
  if (llvm::none_of(form.terms, [](const Term &term) {
        return term.getMaxCount() > 0x1p24;
      }))
    return false;
  if (form.terms.size() > 1)
    return true;
  // A layer's bias is too small for that, unlike the start of a count.
  double offset = form.offset.getMagnitude();
  return offset != 0 && isIntegerArithmetic(form) &&
         (getExactFractionBits(form) == 0 ||
          offset > 0x1p20 * form.terms.front().multiplier.getMagnitude());
}

Value Rescaler::emitFloatSum(const AffineForm &steps, QTensorType type,
                             bool useF64, int64_t shift, Rounding rounding) {
  Type sumType = useF64 ? builder.getF64Type() : builder.getF32Type();
  auto emitConstant = [&](const NDArray &values) -> Value {
    return ConstantOp::create(builder, values, sumType, Grid::none());
  };
  SmallVector<Value> inputs, multipliers;
  for (const Term &term : steps.terms) {
    inputs.push_back(term.codes);
    multipliers.push_back(emitConstant(term.multiplier));
  }
  return RescaleOp::create(builder, type, inputs, multipliers,
                           emitConstant(steps.offset), shift, rounding);
}

Value Rescaler::emitReals(const AffineForm &form) {
  auto type = QTensorType::get(axes, builder.getF32Type(), Grid::none());
  const Term &first = form.terms.front();
  Value reals;
  if (std::optional<NDArray> codes = getConstantElements(first.codes);
      codes && form.terms.size() == 1) {
    auto zeroPoint = static_cast<double>(getGrid(first.codes).zeroPoint);
    NDArray counts = codes->map([&](double code) { return code - zeroPoint; });
    reals = ConstantOp::create(builder, counts * first.multiplier + form.offset,
                               type.getElementType(), Grid::none());
  } else {
    reals =
        emitFloatSum(form, type, /*useF64=*/mayCancel(form) || !fitsF32(form),
                     /*shift=*/0, Rounding::NearestEven);
  }
  return form.isClamped()
             ? ClampOp::create(builder, type, reals, form.low, form.high)
             : reals;
}

//===----------------------------------------------------------------------===//
// Fixed-point sums
//===----------------------------------------------------------------------===//

/// A large offset may have as few bits after the point as this.
constexpr int kMinOffsetBits = 12;

/// Returns how many bits after the point leave `values` within the limit.
static int getRoomForFraction(const NDArray &values) {
  double magnitude = values.getMagnitude();
  if (magnitude == 0)
    return RescaleOp::kMaxFractionBits;
  return std::min(RescaleOp::kMaxFractionBits,
                  std::ilogb(Interval::kLimit / std::min(magnitude, 0x1p60)));
}

static bool hasRoomFor(const AffineForm &steps, int fractionBits,
                       int offsetBits) {
  return getRoomForFraction(steps.offset) >= offsetBits &&
         llvm::all_of(steps.terms, [&](const Term &term) {
           return getRoomForFraction(term.multiplier) >= fractionBits;
         });
}

std::optional<int> qtensor::getExactFractionBits(const AffineForm &steps) {
  // Any double is a fixed-point number, if there are enough bits.
  constexpr int kMaxBits = 40;
  for (int bits = 0; bits <= kMaxBits && hasRoomFor(steps, bits, bits); ++bits)
    if (steps.allConstants([&](double value) {
          return std::trunc(std::ldexp(value, bits)) == std::ldexp(value, bits);
        }))
      return bits;
  return std::nullopt;
}

bool qtensor::isShortFraction(const AffineForm &form) {
  constexpr int kMaxBits = 16;
  return getExactFractionBits(form).value_or(INT_MAX) <= kMaxBits;
}

/// Each constant is off by half of its last bit at most, and the sum by this
/// many times that.
static double getErrorWeight(const AffineForm &steps) {
  double weight = 1;
  for (const Term &term : steps.terms)
    weight += term.getMaxCount();
  return weight;
}

double qtensor::getLeastTolerance(const AffineForm &steps) {
  int room = RescaleOp::kMaxFractionBits;
  for (const Term &term : steps.terms)
    room = std::min(room, getRoomForFraction(term.multiplier));
  return std::ldexp(getErrorWeight(steps), 2 - room);
}

std::optional<int> qtensor::getAccurateFractionBits(const AffineForm &steps,
                                                    double tolerance) {
  int bits = std::ilogb(getErrorWeight(steps) / tolerance) + 1;
  if (!hasRoomFor(steps, bits, std::min(bits, kMinOffsetBits)))
    return std::nullopt;
  return bits;
}

static std::optional<int> getMostFractionBits(const AffineForm &steps) {
  std::optional<int> bits = getAccurateFractionBits(steps, kRoundingTolerance);
  // One bit stays free, for a multiplier that is nudged upwards.
  while (bits && hasRoomFor(steps, *bits + 2, /*offsetBits=*/0))
    ++*bits;
  return bits;
}

/// Nudges a sum by the most that its fixed-point constants can be off, so that
/// floor and ceil do not miss a whole number that the exact sum hits.
static AffineForm favourWholeNumbers(AffineForm steps, Rounding rounding,
                                     int bits) {
  double error =
      std::ldexp(getErrorWeight(steps), -bits - 1) +
      std::ldexp(1, -std::min(bits, getRoomForFraction(steps.offset) - 1));
  // Truncation misses on both sides, so its one term grows in proportion.
  if (rounding == Rounding::Trunc)
    for (Term &term : steps.terms)
      term.multiplier = term.multiplier.map([&](double value) {
        return value == 0 ? 0
                          : value + std::copysign(std::ldexp(1, -bits), value);
      });
  double nudge = rounding == Rounding::Floor ? error : 0;
  nudge -= rounding == Rounding::Ceil ? error : 0;
  steps.offset = steps.offset.map([&](double value) { return value + nudge; });
  return steps;
}

Value Rescaler::emitFixedPointSum(const AffineForm &steps, QTensorType type,
                                  int fractionBits, int64_t shift,
                                  Rounding rounding,
                                  std::optional<int> offsetBits) {
  // The constants alone may give the result some of its axes.
  bool termsSpanResult = llvm::any_of(steps.terms, [&](const Term &term) {
    return getTensorType(term.codes).getSizes() == type.getSizes();
  });
  auto emitConstant = [&](const NDArray &values, int bits) {
    NDArray counts = (termsSpanResult ? values.unbroadcast() : values)
                         .map([&](double value) {
                           return std::nearbyint(std::ldexp(value, bits));
                         });
    return emitConstantCodes(
        builder, counts,
        EpsAttr::getPerTensor(builder.getContext(), std::ldexp(1.0, -bits)));
  };
  SmallVector<Value> inputs, multipliers;
  for (const Term &term : steps.terms) {
    inputs.push_back(term.codes);
    multipliers.push_back(emitConstant(term.multiplier, fractionBits));
  }
  Value offset = emitConstant(
      steps.offset, std::min({fractionBits, offsetBits.value_or(fractionBits),
                              getRoomForFraction(steps.offset)}));
  return RescaleOp::create(builder, type, inputs, multipliers, offset, shift,
                           rounding);
}

//===----------------------------------------------------------------------===//
// Codes
//===----------------------------------------------------------------------===//

/// Returns the codes of the only term, if they are those of the result already,
/// but for their eps and zero point.
Value Rescaler::reuseCodes(const AffineForm &steps, Grid grid,
                           std::optional<Storage> storage, Rounding rounding) {
  const Term &term = steps.terms.front();
  QTensorType type = getTensorType(term.codes);
  double shift = std::nearbyint(steps.offset.getValues().front());
  auto getDistance = [](const NDArray &values, double from) {
    return values.map([&](double value) { return value - from; })
        .getMagnitude();
  };
  double error = getDistance(term.multiplier, 1) * term.getMaxCount() +
                 getDistance(steps.offset, shift);
  if (steps.terms.size() != 1 || !(std::abs(shift) <= Interval::kLimit) ||
      type.getSizes() != type.withAxes(axes).getSizes() ||
      !(error <= (rounding == Rounding::NearestEven ? 0.25 : 0)))
    return {};

  Storage own = Storage::of(term.codes);
  own.zeroPoint -= static_cast<int64_t>(shift);
  Interval range = type.getGrid().range.shiftBy(static_cast<int64_t>(shift));
  if (!grid.range.contains(range) || (storage && storage != own) ||
      !Interval::of(own.elementType).contains({own.zeroPoint, own.zeroPoint}))
    return {};
  grid.range = range;
  return builder.createOrFold<ReinterpretOp>(own.getType(type.getAxes(), grid),
                                             term.codes);
}

static int64_t toCount(double value) {
  constexpr double kLimit = Interval::kLimit;
  return static_cast<int64_t>(std::clamp(value, -kLimit, kLimit));
}

/// Returns the range of `grid`, less what the clamp of `form` rules out.
static Interval cutToClamp(Grid grid, const AffineForm &form,
                           Rounding rounding) {
  NDArray steps = grid.eps.getSteps(form.offset.getRank());
  auto count = [&](double bound) {
    return steps
        .map([&](double step) { return roundAs(rounding, bound / step); })
        .getBounds();
  };
  return grid.range.clampTo(
      {toCount(count(form.low).first), toCount(count(form.high).second)});
}

/// Adds the floor of the positive part and the ceiling of the negative one.
Value Rescaler::emitTruncated(const AffineForm &steps, QTensorType type) {
  Grid grid = type.getGrid();
  Grid counts = Grid::get(EpsAttr::getPerTensor(builder.getContext(), 1),
                          grid.range.hull({}));
  auto emitPart = [&](double min, double max, Rounding rounding) {
    return AffineForm::of(
        emitCodes(steps.clamp(min, max), counts, std::nullopt, rounding));
  };
  AffineForm positive = emitPart(0, HUGE_VAL, Rounding::Floor);
  AffineForm negative = emitPart(-HUGE_VAL, 0, Rounding::Ceil);
  return emitFixedPointSum(positive + negative, type, /*fractionBits=*/0,
                           /*shift=*/0, Rounding::NearestEven);
}

/// Whether the sum of some channel can land on a tie, through the constants
/// that `bits` after the point hold exactly. Any other term may be 0.
static bool mayTie(const AffineForm &steps, int bits) {
  auto getFraction = [](double value) {
    return std::abs(std::remainder(value, 1));
  };
  auto isExact = [&](double value) {
    return getFraction(std::ldexp(value, bits)) == 0;
  };
  NDArray ways =
      steps.offset.map([&](double value) { return getFraction(value) == 0.5; });
  for (const Term &term : steps.terms)
    ways = ways + term.multiplier.map([&](double value) {
      return isExact(value) && getFraction(value) != 0;
    });
  return NDArray::zip(steps.offset, ways, [&](double offset, double count) {
           return isExact(offset) && count != 0;
         }).getMagnitude() != 0;
}

Value Rescaler::emitCodes(const AffineForm &form, Grid grid,
                          std::optional<Storage> storage, Rounding rounding,
                          bool tiesToOdd) {
  int64_t rank = std::ssize(axes);
  grid.range = cutToClamp(grid, form, rounding);
  AffineForm steps = *form.withoutClamp().over(grid.eps.getSteps(rank));
  if (Value codes = reuseCodes(steps, grid, storage, rounding))
    return codes;

  auto [least, greatest] = steps.getBounds();
  grid.range =
      Interval{toCount(std::floor(least)), toCount(std::ceil(greatest))}
          .clampTo(grid.range);
  if (!storage)
    storage = Storage::forActivation(builder.getContext(), grid.range);
  QTensorType type = storage->getType(axes, grid);

  // Shifting by the zero point saves adding it later, if ties then go right.
  bool isNearest = rounding == Rounding::NearestEven;
  bool isOdd = storage->zeroPoint % 2 != 0;
  int64_t shift = isOdd == tiesToOdd ? storage->zeroPoint : int64_t{tiesToOdd};
  if (!isNearest)
    shift = 0;
  steps = *steps.plus(NDArray::scalar(rank, static_cast<double>(shift)));

  // Floor and its kin have their boundaries on whole numbers, which a
  // requantizer that the model spells out hits often, and must hit exactly.
  std::optional<int> bits;
  if (avoidsFloat || !isNearest)
    bits = getExactFractionBits(steps);
  bool mustBeExact = !isNearest && isIntegerArithmetic(steps);
  std::optional<int> enough = mustBeExact
                                  ? getMostFractionBits(steps)
                                  : getAccurateFractionBits(steps, tolerance);
  if (avoidsFloat && isNearest && (!bits || (enough && *bits > *enough)) &&
      (tolerance > kRoundingTolerance ||
       !mayTie(steps, enough.value_or(kMinOffsetBits)))) {
    // With no ties to break, the floor of a half more is the nearest.
    double addend = static_cast<double>(storage->zeroPoint - shift) + 0.5;
    // Each term that is floored may lose 1.25 of the last bit.
    double lastBits = 1.25 * static_cast<double>(steps.terms.size()) + 0.5;
    if (Value codes = emitFloored(*steps.plus(NDArray::scalar(rank, addend)),
                                  type, storage->zeroPoint,
                                  std::ilogb(2 * lastBits / tolerance) + 1))
      return codes;
  }
  if ((avoidsFloat || mustBeExact) && enough &&
      (!bits || (isNearest && *bits > *enough))) {
    if (rounding == Rounding::Trunc &&
        (steps.terms.size() > 1 || steps.offset.getMagnitude() != 0))
      return emitTruncated(steps, type);
    bits = enough;
    steps = favourWholeNumbers(std::move(steps), rounding, *bits);
  }
  if (bits)
    return emitFixedPointSum(steps, type, *bits, shift, rounding);

  Interval shifted = grid.range.shiftBy(shift);
  bool useF64 = !fitsF32(steps) ||
                getF32ErrorBound(steps, shifted) > tolerance ||
                shifted.getMagnitude() > (1 << 24);
  // Whole numbers add up as exactly in integers, and faster.
  if (useF64 && getExactFractionBits(steps) == 0)
    return emitFixedPointSum(steps, type, /*fractionBits=*/0, shift, rounding);
  return emitFloatSum(steps, type, useF64, shift, rounding);
}

AffineForm Rescaler::emitOnStep(const AffineForm &form, double step,
                                Rounding rounding) {
  Grid grid = Grid::get(EpsAttr::getPerTensor(builder.getContext(), step),
                        {-Interval::kLimit, Interval::kLimit});
  return AffineForm::of(emitCodes(form, grid, std::nullopt, rounding));
}

//===----------------------------------------------------------------------===//
// Ties
//===----------------------------------------------------------------------===//

constexpr int64_t kMaxDenominator = 1 << 16;

/// Returns the denominator of `value`, if it is a simple fraction but for the
/// rounding of a double. The candidates come from its continued fraction.
static std::optional<int64_t> getDenominator(double value) {
  double rest = std::abs(value), denominator = 1, previous = 0;
  while (denominator <= kMaxDenominator) {
    double numerator = value * denominator;
    if (std::abs(numerator - std::nearbyint(numerator)) <=
        0x1p-50 * std::abs(numerator))
      return static_cast<int64_t>(denominator);
    rest = 1 / (rest - std::floor(rest));
    previous =
        std::exchange(denominator, std::floor(rest) * denominator + previous);
  }
  return std::nullopt;
}

/// Returns the denominator that all constants of `steps` share, if there is
/// one.
static std::optional<int64_t> getDenominator(const AffineForm &steps) {
  int64_t common = 1;
  bool isShared = steps.allConstants([&](double value) {
    std::optional<int64_t> denominator = getDenominator(value);
    common = std::lcm(common, denominator.value_or(1));
    return denominator && common <= kMaxDenominator;
  });
  return isShared ? std::optional(common) : std::nullopt;
}

/// Whether `term` stands for floats that only approximate their grid, as
/// multiples of 0.3 do. The source then has no exact ties to follow.
static bool isApproximated(const Term &term) {
  std::optional<double> step = getGrid(term.codes).eps.getPerTensorStep();
  return term.codes.getDefiningOp<EncodeOp>() && step &&
         *step != static_cast<float>(*step);
}

Value Rescaler::emitRounded(const AffineForm &form, Grid grid,
                            Rounding rounding, bool tiesToOdd) {
  int64_t rank = std::ssize(axes);
  NDArray stepSizes = grid.eps.getSteps(rank);
  AffineForm steps = *form.withoutClamp().over(stepSizes);
  int64_t denominator = getDenominator(steps).value_or(1);
  if (rounding != Rounding::NearestEven || denominator % 2 != 0 ||
      llvm::isPowerOf2_64(denominator) ||
      llvm::any_of(form.terms, isApproximated) ||
      grid.range.getMagnitude() > Interval::kLimit / kMaxDenominator)
    return emitCodes(form, grid, std::nullopt, rounding, tiesToOdd);

  // No binary multiplier is a sixth, so three sixths would miss their tie. A
  // first rounding, to binary parts of a step, puts ties and only those on it.
  auto parts = static_cast<int64_t>(llvm::PowerOf2Ceil(denominator));
  NDArray partsPerStep = NDArray::scalar(rank, static_cast<double>(parts));
  Rescaler snapper(builder, axes, avoidsFloat, kInnerTolerance);
  Value counts = snapper.emitCodes(
      *steps.times(partsPerStep),
      Grid::get(EpsAttr::getPerTensor(builder.getContext(), 1),
                {grid.range.low * parts, grid.range.high * parts}));
  AffineForm snapped = *AffineForm::of(counts).times(stepSizes / partsPerStep);
  return emitCodes(snapped.clamp(form.low, form.high), grid, std::nullopt,
                   rounding, tiesToOdd);
}

/// Whether adding `shifts` steps to `form` before it is rounded, and not after,
/// could change a result.
static bool mustRoundFirst(const AffineForm &form, QuantizerAttr quantizer,
                           const NDArray &shifts) {
  if (quantizer.getFormula() != Formula::RoundThenShift ||
      shifts.getMagnitude() == 0)
    return false;
  if (quantizer.getRounding() != Rounding::NearestEven)
    return quantizer.getRounding() == Rounding::Trunc;
  NDArray multipliers = form.terms.front().multiplier /
                        quantizer.getGrid().eps.getSteps(shifts.getRank());
  auto isOdd = [](double shift) { return std::fmod(shift, 2) != 0; };
  auto isSimple = [](double value) {
    return getDenominator(value).has_value();
  };
  return llvm::any_of(shifts.getValues(), isOdd) &&
         llvm::any_of(multipliers.getValues(), isSimple);
}

std::optional<AffineForm> Rescaler::emitQuantized(const AffineForm &form,
                                                  QuantizerAttr quantizer) {
  int64_t rank = std::ssize(axes);
  Grid grid = quantizer.getGrid();
  // Zero points that differ by channel are added before the rounding, so that
  // all channels have the same bounds, and are taken off the form after it.
  NDArray zeroPoints = quantizer.getZeroPoints(rank);
  NDArray shifts =
      zeroPoints.getSplatValue() ? NDArray::scalar(rank, 0) : zeroPoints;
  NDArray offsets = shifts * grid.eps.getSteps(rank);

  // Rounding is monotonic, so clamping before it is clamping after it, to the
  // codes of the bounds.
  auto quantizeBound = [&](double bound) {
    return (quantizer.quantize(NDArray(zeroPoints.getShape(), bound)) + shifts)
        .getSplatValue();
  };
  std::optional<double> min = quantizeBound(form.low);
  std::optional<double> max = quantizeBound(form.high);
  if (!min || !max)
    return std::nullopt;
  AffineForm unclamped = form.withoutClamp();
  bool roundsFirst = mustRoundFirst(form, quantizer, shifts);
  if (roundsFirst)
    unclamped =
        AffineForm::of(emitRounded(unclamped, grid, quantizer.getRounding()));
  grid.range = {static_cast<int64_t>(*min), static_cast<int64_t>(*max)};
  bool tiesToOdd = quantizer.getFormula() != Formula::RoundThenShift &&
                   grid.zeroPoint % 2 != 0;
  // What has been rounded first is whole, and must stay so under truncation.
  Value codes = emitRounded(
      *unclamped.plus(offsets), grid,
      roundsFirst ? Rounding::NearestEven : quantizer.getRounding(), tiesToOdd);
  return AffineForm::of(codes).plus(offsets.map(std::negate<>()).unbroadcast());
}
