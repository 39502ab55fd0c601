//===- AffineForm.h - Real values in terms of integer codes -----*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_AFFINEFORM_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_AFFINEFORM_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/IR/Builders.h"

#include <cmath>

namespace mlir::qtensor {

/// How the points of a grid are stored as codes.
struct Storage {
  IntegerType elementType;
  int64_t zeroPoint = 0;

  /// Prefers unsigned bytes, which dot instructions take on their left.
  static Storage forActivation(MLIRContext *context, Interval range);
  static Storage of(Value codes);

  QTensorType getType(ArrayRef<Axis> axes, Grid grid) const;

  bool operator==(const Storage &) const = default;
};

/// A real tensor that has not been computed yet:
///
///     clamp(offset + sum of multiplier * n over the terms, low, high)
///
/// Ops with constant operands change the form and emit nothing. The value is
/// rounded once, when a quantizer or a float op asks for it.
class AffineForm {
public:
  /// Returns the form of the values that `codes` stand for.
  static AffineForm of(Value codes);

  size_t getNumTerms() const { return terms.size(); }
  bool isClamped() const { return low != -HUGE_VAL || high != HUGE_VAL; }

  /// These need a form that is not clamped.
  AffineForm operator+(const AffineForm &other) const;
  AffineForm operator+(const NDArray &constant) const;
  AffineForm operator*(const NDArray &constant) const;
  AffineForm operator/(const NDArray &constant) const;

  AffineForm clamp(double min, double max) const;

  /// Emits the value as a float tensor with `axes`.
  Value emitReals(ImplicitLocOpBuilder &builder, ArrayRef<Axis> axes) const;

  /// Emits the codes of a value that is known to lie on `grid`.
  Value emitCodes(ImplicitLocOpBuilder &builder, ArrayRef<Axis> axes, Grid grid,
                  std::optional<Storage> storage = std::nullopt) const;

  /// Emits the codes that `quantizer` gives the value. Returns null if that
  /// needs other bounds for each channel.
  Value emitQuantized(ImplicitLocOpBuilder &builder, ArrayRef<Axis> axes,
                      QuantizerAttr quantizer) const;

private:
  struct Term {
    Value codes;
    NDArray multiplier;
  };

  Value emitRounded(ImplicitLocOpBuilder &builder, ArrayRef<Axis> axes,
                    Grid grid, bool tiesToOdd,
                    std::optional<Storage> storage) const;
  Value emitRescale(ImplicitLocOpBuilder &builder, QTensorType type,
                    bool useF64, int64_t shift) const;

  Interval getRoundedRange() const;
  double getF32ErrorBound(Interval resultRange) const;
  bool fitsF32() const;
  bool isOwnCodes(ArrayRef<Axis> axes, Grid grid) const;

  SmallVector<Term, 2> terms;
  NDArray offset;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_AFFINEFORM_H
