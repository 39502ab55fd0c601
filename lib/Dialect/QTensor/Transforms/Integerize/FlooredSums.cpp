//===- FlooredSums.cpp - Rescales for a core of 32 bits -------------------===//
//
// A floor can be taken in stages. If the offset has s bits after the point, and
// the multiplier up to 32 more, then all that counts of their product is its
// high word. That is one instruction on most cores, and all else fits 32 bits.
//
//===----------------------------------------------------------------------===//

#include "Rescaler.h"

using namespace mlir;
using namespace mlir::qtensor;

using Term = AffineForm::Term;

/// Whether a signed integer of `width` holds each partial sum of `steps`, with
/// `bits` after the point, and has a bit to spare.
static bool fitsWidth(const AffineForm &steps, int bits, int width) {
  double bound = steps.offset.getMagnitude() + 2;
  for (const Term &term : steps.terms)
    bound += term.multiplier.getMagnitude() * term.getMaxCount();
  return std::ldexp(bound, bits) < std::ldexp(0.99, width - 2);
}

/// Returns the bits after the point with which the multiplier of `term` fills a
/// word, if its codes can then be shifted up so that the high word of the
/// product has `offsetBits`. That is off by a quarter of its last bit at most.
static std::optional<int> getHighWordBits(const Term &term, int offsetBits) {
  double largest = std::ldexp(term.multiplier.getMagnitude(), offsetBits);
  int more = std::min(32, 30 - std::ilogb(largest * (1 + 0x1p-20) + 0x1p-40));
  if (more < 0 || std::ldexp(term.getMaxCount(), 32 - more) > INT32_MAX)
    return std::nullopt;
  return offsetBits + more;
}

/// Returns the fewest bits after the point that are exact or accurate enough.
static std::optional<int> getFewestFractionBits(const AffineForm &steps,
                                                double tolerance) {
  std::optional<int> exact = getExactFractionBits(steps);
  std::optional<int> accurate = getAccurateFractionBits(steps, tolerance);
  return exact && (!accurate || *exact < *accurate) ? exact : accurate;
}

static AffineForm shiftLeft(const Term &term, int bits) {
  int64_t rank = term.multiplier.getRank();
  return *AffineForm{{term}, NDArray::scalar(rank, 0)}.times(
      NDArray::scalar(rank, std::ldexp(1, bits)));
}

static bool canFloorEachTerm(const AffineForm &steps, int bits) {
  return steps.terms.size() > 1 && fitsWidth(steps, bits, 48) &&
         llvm::all_of(steps.terms, [&](const Term &term) {
           return getFewestFractionBits(shiftLeft(term, bits), kInnerTolerance)
               .has_value();
         });
}

/// Returns `term` within 1.25 of the last of `bits` after the point.
AffineForm Rescaler::emitFlooredTerm(const Term &term, int bits) {
  AffineForm scaled = shiftLeft(term, bits);
  NDArray step = NDArray::scalar(std::ssize(axes), std::ldexp(1, -bits));
  if (getExactFractionBits(scaled) == 0)
    return *scaled.times(step);

  // With room for the error, the result needs no clamp.
  auto [least, greatest] = scaled.getBounds();
  Grid grid = Grid::get(EpsAttr::getPerTensor(builder.getContext(), 1),
                        {std::llrint(least) - 2, std::llrint(greatest) + 2});
  Storage storage{grid.range.getSignedType(builder.getContext(), 32)};
  // A term that is broadcast stays small.
  SmallVector<Axis> own(axes);
  for (auto [axis, size, multipliers] :
       llvm::zip_equal(own, getTensorType(term.codes).getSizes(),
                       term.multiplier.getShape()))
    if (size == 1)
      axis = multipliers == 1 ? Axis{.size = 1} : axis;
  Value codes = Rescaler(builder, own, avoidsFloat, kInnerTolerance)
                    .emitFloored(scaled, storage.getType(own, grid),
                                 /*shift=*/0, /*offsetBits=*/0);
  return *AffineForm::of(codes).times(step);
}

Value Rescaler::emitFloored(const AffineForm &steps, QTensorType type,
                            int64_t shift, int offsetBits) {
  auto emitSum = [&](const AffineForm &sum, int bits,
                     std::optional<int> bitsOfOffset = std::nullopt) {
    return emitFixedPointSum(sum, type, bits, shift, Rounding::Floor,
                             bitsOfOffset);
  };
  // Terms of very different ranges may have no one number of bits.
  std::optional<int> bits = getFewestFractionBits(steps, tolerance);
  if (bits && fitsWidth(steps, *bits, 32))
    return emitSum(steps, *bits);

  const Term &first = steps.terms.front();
  bool stagesFit = fitsWidth(steps, offsetBits, 32);
  if (std::optional<int> high = getHighWordBits(first, offsetBits);
      high && stagesFit && steps.terms.size() == 1)
    return emitSum(steps, *high, offsetBits);

  bool fitsTwoWords = bits && fitsWidth(steps, *bits, 64);
  if ((stagesFit || !fitsTwoWords) && canFloorEachTerm(steps, offsetBits)) {
    AffineForm sum{{}, steps.offset};
    for (const Term &term : steps.terms)
      sum = sum + emitFlooredTerm(term, offsetBits);
    return emitSum(sum, offsetBits);
  }
  if (!bits)
    return {};

  // Wide codes are multiplied in halves, so that no product needs a third word.
  constexpr int kLeastHalfBits = 8, kGuardBits = 4;
  int half = std::ilogb(first.getMaxCount() + 1) / 2;
  if (steps.terms.size() > 1 || fitsTwoWords || half < kLeastHalfBits)
    return emitSum(steps, *bits);
  NDArray one = NDArray::scalar(std::ssize(axes), 1);
  AffineForm whole{{{first.codes, one}}, NDArray::scalar(one.getRank(), 0)};
  AffineForm high = emitOnStep(whole, std::ldexp(1, half), Rounding::Floor);
  AffineForm low = emitOnStep((whole + *high.times(one.map(std::negate<>())))
                                  .clamp(0, std::ldexp(1, half)),
                              1);
  AffineForm halves = *(high + low).times(first.multiplier)->plus(steps.offset);
  Value codes = canFloorEachTerm(halves, offsetBits + kGuardBits)
                    ? emitFloored(halves, type, shift, offsetBits + kGuardBits)
                    : Value();
  return codes ? codes : emitSum(steps, *bits);
}
