//===- Rescaler.h - Compute the value of an affine form ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_RESCALER_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_RESCALER_H

#include "AffineForm.h"
#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"

namespace mlir::qtensor {

/// A result may be one step off only this close to a rounding boundary.
constexpr double kRoundingTolerance = 0.001;
/// For a grid that is the compiler's own, whose boundaries mean nothing.
constexpr double kInnerTolerance = 0.25;
/// Beyond this many steps, a few roundings of an f32 could exceed that.
constexpr int64_t kMaxStepsInF32 = 1 << 12;

/// How the points of a grid are stored as codes.
struct Storage {
  IntegerType elementType;
  int64_t zeroPoint = 0;

  /// Prefers unsigned bytes, which dot instructions take on their left.
  static Storage forActivation(MLIRContext *context, Interval range);
  /// Keeps the zero point of `grid` if that takes no more room, so that callers
  /// see a quantizer's own codes.
  static Storage forCaller(MLIRContext *context, Grid grid);
  static Storage of(Value codes);

  QTensorType getType(ArrayRef<Axis> axes, Grid grid) const;

  bool operator==(const Storage &) const = default;
};

/// Emits the codes of `counts` steps of `eps`, by default as signed integers.
Value emitConstantCodes(ImplicitLocOpBuilder &builder, const NDArray &counts,
                        EpsAttr eps,
                        std::optional<Storage> storage = std::nullopt);

/// Returns the fewest bits after the point that hold every constant of `steps`
/// exactly, if a fixed-point sum has room for them.
std::optional<int> getExactFractionBits(const AffineForm &steps);

/// Returns bits after the point that keep a fixed-point sum of `steps` within
/// half of `tolerance`, if there is room for them.
std::optional<int> getAccurateFractionBits(const AffineForm &steps,
                                           double tolerance);

/// Whether every constant of `form` has so few bits after the point that f32
/// gives the same sum, folded or not.
bool isShortFraction(const AffineForm &form);

/// Returns the least tolerance that a fixed-point sum of `steps` can keep.
double getLeastTolerance(const AffineForm &steps);

/// Emits a tensor with given axes from its form, in the cheapest arithmetic
/// that keeps within the tolerance.
class Rescaler {
public:
  /// With `avoidsFloat`, codes come from fixed-point sums wherever those fit.
  Rescaler(ImplicitLocOpBuilder &builder, ArrayRef<Axis> axes, bool avoidsFloat,
           double tolerance = kRoundingTolerance)
      : builder(builder), axes(axes), avoidsFloat(avoidsFloat),
        tolerance(tolerance) {}

  Value emitReals(const AffineForm &form);

  /// Rounds to `grid`, and clamps to its range. If the form has a clamp of its
  /// own, that must come to the same bounds on the codes of every channel.
  Value emitCodes(const AffineForm &form, Grid grid,
                  std::optional<Storage> storage = std::nullopt,
                  Rounding rounding = Rounding::NearestEven,
                  bool tiesToOdd = false);

  /// Likewise, and returns the form of those codes. They have one `step`, and
  /// the range that `form` needs.
  AffineForm emitOnStep(const AffineForm &form, double step,
                        Rounding rounding = Rounding::NearestEven);

  /// As `emitCodes`, for a form that may lie exactly halfway between two
  /// points.
  Value emitRounded(const AffineForm &form, Grid grid, Rounding rounding,
                    bool tiesToOdd = false);

  /// Returns the form of what `quantizer` gives, or nothing if the form's clamp
  /// needs other codes as bounds for each channel.
  std::optional<AffineForm> emitQuantized(const AffineForm &form,
                                          QuantizerAttr quantizer);

private:
  // These take a form that is counted in steps of the result.
  Value reuseCodes(const AffineForm &steps, Grid grid,
                   std::optional<Storage> storage, Rounding rounding);
  Value emitTruncated(const AffineForm &steps, QTensorType type);
  Value emitFloatSum(const AffineForm &steps, QTensorType type, bool useF64,
                     int64_t shift, Rounding rounding);
  Value emitFixedPointSum(const AffineForm &steps, QTensorType type,
                          int fractionBits, int64_t shift, Rounding rounding,
                          std::optional<int> offsetBits = std::nullopt);
  // FlooredSums.cpp has these, for a sum that includes `shift` and a half. The
  // first returns null if there is no room for the constants.
  Value emitFloored(const AffineForm &steps, QTensorType type, int64_t shift,
                    int offsetBits);
  AffineForm emitFlooredTerm(const AffineForm::Term &term, int bits);

  ImplicitLocOpBuilder &builder;
  ArrayRef<Axis> axes;
  bool avoidsFloat;
  double tolerance;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_RESCALER_H
