//===- AffineForm.h - Real values in terms of integer codes -----*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_AFFINEFORM_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_AFFINEFORM_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include <cmath>

namespace mlir::qtensor {

/// A real tensor that has not been computed yet:
///
///     clamp(offset + sum of multiplier * n over the terms, low, high)
///
/// Ops with constant operands change the form and emit nothing. The value is
/// rounded once, when a quantizer or a float op asks for it.
struct AffineForm {
  struct Term {
    Value codes;
    NDArray multiplier;

    double getMaxCount() const {
      return static_cast<double>(getGrid(codes).range.getMagnitude());
    }
  };

  SmallVector<Term, 2> terms;
  NDArray offset;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  /// How far the tensor may be from this, if it has been rounded on the way.
  double error = 0;

  /// Returns the form of the values that `codes` stand for.
  static AffineForm of(Value codes);

  bool isClamped() const { return low != -HUGE_VAL || high != HUGE_VAL; }
  AffineForm clamp(double min, double max) const;
  AffineForm withoutClamp() const {
    return {terms, offset, -HUGE_VAL, HUGE_VAL, error};
  }

  /// Neither form may be clamped.
  AffineForm operator+(const AffineForm &other) const;

  /// These give nothing if a clamp would need other bounds for each channel.
  std::optional<AffineForm> plus(const NDArray &constant) const;
  std::optional<AffineForm> times(const NDArray &constant) const;
  std::optional<AffineForm> over(const NDArray &constant) const;

  /// Returns bounds on the value, from the ranges of the codes.
  std::pair<double, double> getBounds() const;
  double getMagnitude() const;
  /// Whether the error is more than the finest grids leave, as in a product of
  /// rounded factors. Small values may then be far worse off than in f32.
  bool isCoarse() const { return error > 0x1p-28 * getMagnitude(); }
  /// Returns the step, if the form is just a positive multiple of some codes.
  std::optional<double> getPlainStep() const;
  /// Whether `predicate` holds for the offset and every multiplier.
  bool allConstants(function_ref<bool(double)> predicate) const;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_AFFINEFORM_H
