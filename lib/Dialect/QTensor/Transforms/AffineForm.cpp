//===- AffineForm.cpp - Real values in terms of integer codes -------------===//

#include "AffineForm.h"

using namespace mlir;
using namespace mlir::qtensor;

/// A result may be one step off only this close to a rounding boundary.
constexpr double kRoundingTolerance = 0.001;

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

Storage Storage::of(Value codes) {
  return {cast<IntegerType>(getTensorType(codes).getElementType()),
          getGrid(codes).zeroPoint};
}

QTensorType Storage::getType(ArrayRef<Axis> axes, Grid grid) const {
  grid.zeroPoint = zeroPoint;
  return QTensorType::get(axes, elementType, grid);
}

//===----------------------------------------------------------------------===//
// Algebra
//===----------------------------------------------------------------------===//

AffineForm AffineForm::of(Value codes) {
  int64_t rank = getTensorType(codes).getRank();
  AffineForm form;
  form.terms.push_back({codes, getGrid(codes).eps.getSteps(rank)});
  form.offset = NDArray::scalar(rank, 0);
  return form;
}

AffineForm AffineForm::operator+(const AffineForm &other) const {
  assert(!other.isClamped() && "a clamp is not linear");
  AffineForm sum = *this + other.offset;
  llvm::append_range(sum.terms, other.terms);
  return sum;
}

AffineForm AffineForm::operator+(const NDArray &constant) const {
  assert(!isClamped() && "a clamp is not linear");
  AffineForm sum = *this;
  sum.offset = offset + constant;
  return sum;
}

AffineForm AffineForm::operator*(const NDArray &constant) const {
  assert(!isClamped() && "a clamp is not linear");
  AffineForm product = *this;
  for (Term &term : product.terms)
    term.multiplier = term.multiplier * constant;
  product.offset = offset * constant;
  return product;
}

AffineForm AffineForm::operator/(const NDArray &constant) const {
  assert(!isClamped() && "a clamp is not linear");
  AffineForm quotient = *this;
  for (Term &term : quotient.terms)
    term.multiplier = term.multiplier / constant;
  quotient.offset = offset / constant;
  return quotient;
}

AffineForm AffineForm::clamp(double min, double max) const {
  AffineForm clamped = *this;
  clamped.low = std::clamp(low, min, max);
  clamped.high = std::clamp(high, min, max);
  return clamped;
}

//===----------------------------------------------------------------------===//
// Bounds
//===----------------------------------------------------------------------===//

static double getMagnitude(const NDArray &values) {
  auto [least, greatest] = values.getBounds();
  return std::max(-least, greatest);
}

/// Returns a range that holds the sum, however it is rounded.
Interval AffineForm::getRoundedRange() const {
  auto [least, greatest] = offset.getBounds();
  for (const Term &term : terms) {
    auto [smallest, largest] = term.multiplier.getBounds();
    auto first = static_cast<double>(getGrid(term.codes).range.low);
    auto last = static_cast<double>(getGrid(term.codes).range.high);
    auto [min, max] = std::minmax(
        {smallest * first, smallest * last, largest * first, largest * last});
    least += min;
    greatest += max;
  }
  auto toLimit = [](double value) {
    constexpr double kLimit = Interval::kLimit;
    return static_cast<int64_t>(std::clamp(value, -kLimit, kLimit));
  };
  return {toLimit(std::floor(least)), toLimit(std::ceil(greatest))};
}

/// Bounds the error of the f32 sum wherever it lies within `resultRange`.
/// Elsewhere the clamp hides the error.
double AffineForm::getF32ErrorBound(Interval resultRange) const {
  double total = getMagnitude(offset), largest = 0;
  for (const Term &term : terms) {
    double magnitude =
        getMagnitude(term.multiplier) *
        static_cast<double>(getGrid(term.codes).range.getMagnitude());
    total += std::min(largest, magnitude);
    largest = std::max(largest, magnitude);
  }
  // To land in the range, the largest term can only cancel the others.
  total += std::min(largest,
                    total + static_cast<double>(resultRange.getMagnitude()));
  // A term is rounded as a code and as a multiplier, and each step rounds once.
  return 0x1p-24 * total * static_cast<double>(terms.size() + 2);
}

/// Whether f32 holds every constant with full precision.
bool AffineForm::fitsF32() const {
  auto fits = [](const NDArray &values) {
    return llvm::all_of(values.getValues(), [](double value) {
      return value == 0 || std::isnormal(static_cast<float>(value));
    });
  };
  return fits(offset) && llvm::all_of(terms, [&](const Term &term) {
           return fits(term.multiplier);
         });
}

/// Whether this form, counted in steps of `grid`, is just its one term.
bool AffineForm::isOwnCodes(ArrayRef<Axis> axes, Grid grid) const {
  QTensorType type = getTensorType(terms.front().codes);
  return terms.size() == 1 && offset.getSplatValue() == 0 &&
         terms.front().multiplier.getSplatValue() == 1 &&
         type.getSizes() == type.withAxes(axes).getSizes() &&
         type.getGrid().eps == grid.eps &&
         grid.range.contains(type.getGrid().range);
}

//===----------------------------------------------------------------------===//
// Emission
//===----------------------------------------------------------------------===//

Value AffineForm::emitRescale(ImplicitLocOpBuilder &builder, QTensorType type,
                              bool useF64, int64_t shift) const {
  Type sumType = useF64 ? builder.getF64Type() : builder.getF32Type();
  auto emitConstant = [&](const NDArray &values) -> Value {
    return ConstantOp::create(builder, values, sumType, Grid::none());
  };
  SmallVector<Value> inputs, multipliers;
  for (const Term &term : terms) {
    inputs.push_back(term.codes);
    multipliers.push_back(emitConstant(term.multiplier));
  }
  return RescaleOp::create(builder, type, inputs, multipliers,
                           emitConstant(offset), shift);
}

Value AffineForm::emitReals(ImplicitLocOpBuilder &builder,
                            ArrayRef<Axis> axes) const {
  auto type = QTensorType::get(axes, builder.getF32Type(), Grid::none());
  const Term &first = terms.front();
  Value reals;
  if (std::optional<NDArray> codes = getConstantElements(first.codes);
      codes && terms.size() == 1) {
    auto zeroPoint = static_cast<double>(getGrid(first.codes).zeroPoint);
    NDArray counts = codes->map([&](double code) { return code - zeroPoint; });
    reals = ConstantOp::create(builder, counts * first.multiplier + offset,
                               type.getElementType(), Grid::none());
  } else {
    reals = emitRescale(builder, type, /*useF64=*/!fitsF32(), /*shift=*/0);
  }
  if (!isClamped())
    return reals;
  auto getBound = [&](double bound, double absent) {
    return bound == absent ? FloatAttr()
                           : builder.getF32FloatAttr(static_cast<float>(bound));
  };
  return ClampOp::create(builder, type, reals, getBound(low, -HUGE_VAL),
                         getBound(high, HUGE_VAL));
}

/// Rounds the sum to `grid`, whose range stands in for the form's own clamp.
Value AffineForm::emitRounded(ImplicitLocOpBuilder &builder,
                              ArrayRef<Axis> axes, Grid grid, bool tiesToOdd,
                              std::optional<Storage> storage) const {
  int64_t rank = std::ssize(axes);
  AffineForm sum = *this;
  sum.low = -HUGE_VAL;
  sum.high = HUGE_VAL;
  AffineForm steps = sum / grid.eps.getSteps(rank);
  grid.range = steps.getRoundedRange().clampTo(grid.range);
  Value first = terms.front().codes;
  if (steps.isOwnCodes(axes, grid) &&
      (!storage || storage == Storage::of(first)))
    return first;

  if (!storage)
    storage = Storage::forActivation(builder.getContext(), grid.range);
  // Shifting by the zero point saves adding it later, if ties then go right.
  bool isOdd = storage->zeroPoint % 2 != 0;
  int64_t shift = isOdd == tiesToOdd ? storage->zeroPoint : int64_t{tiesToOdd};
  steps = steps + NDArray::scalar(rank, static_cast<double>(shift));
  Interval shifted = grid.range.shiftBy(shift);
  bool useF64 = !steps.fitsF32() ||
                steps.getF32ErrorBound(shifted) > kRoundingTolerance ||
                shifted.getMagnitude() > (1 << 24);
  return steps.emitRescale(builder, storage->getType(axes, grid), useF64,
                           shift);
}

Value AffineForm::emitCodes(ImplicitLocOpBuilder &builder, ArrayRef<Axis> axes,
                            Grid grid, std::optional<Storage> storage) const {
  return emitRounded(builder, axes, grid, /*tiesToOdd=*/false, storage);
}

Value AffineForm::emitQuantized(ImplicitLocOpBuilder &builder,
                                ArrayRef<Axis> axes,
                                QuantizerAttr quantizer) const {
  // Rounding is monotonic, so clamping before it is clamping after it, to the
  // codes of the bounds.
  auto quantizeBound = [&](double bound) {
    NDArray channels = quantizer.getZeroPoints(std::ssize(axes));
    return quantizer.quantize(NDArray(channels.getShape(), bound))
        .getSplatValue();
  };
  std::optional<double> min = quantizeBound(low), max = quantizeBound(high);
  if (!min || !max)
    return {};
  Grid grid = quantizer.getGrid();
  grid.range = {static_cast<int64_t>(*min), static_cast<int64_t>(*max)};
  bool tiesToOdd = quantizer.getFormula() != Formula::RoundThenShift &&
                   grid.zeroPoint % 2 != 0;
  return emitRounded(builder, axes, grid, tiesToOdd, std::nullopt);
}
