//===- SplineFit.h - Fit cubics to a function -------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_SPLINEFIT_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_SPLINEFIT_H

#include "qtensor/Support/NDArray.h"

namespace mlir::qtensor {

/// Takes and gives arrays of one axis.
using RealFunction = function_ref<NDArray(const NDArray &)>;

/// Cubics on pieces of one width, with a straight line on either side. The
/// width is a power of two, so that a kink at 0 or at a whole number, as in
/// ELU or hardswish, falls between two pieces.
struct SplineFit {
  static constexpr int kDegree = 3;

  double start;
  double width;
  /// For each power of the position in a piece, which goes from 0 to 1, the
  /// coefficient of each piece.
  std::array<SmallVector<double>, kDegree + 1> coefficients = {};
  double slopeBelow = 0;
  double slopeAbove = 0;
  /// The greatest that samples show: of the error, of the function's magnitude
  /// on the pieces, and of its slope.
  double error = 0;
  double magnitude = 0;
  double steepness = 0;

  int64_t getNumPieces() const { return std::ssize(coefficients.front()); }
  double getEnd() const {
    return start + width * static_cast<double>(getNumPieces());
  }

  /// Returns the widest pieces that are about as accurate as f32 from `low` to
  /// `high`, if a few hundred of them are.
  static std::optional<SplineFit> fit(RealFunction function, double low,
                                      double high);
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_SPLINEFIT_H
