//===- Reduction.h - Sums and maxima along whole axes -----------*- C++ -*-===//

#ifndef QTENSOR_IMPORT_BUILDER_REDUCTION_H
#define QTENSOR_IMPORT_BUILDER_REDUCTION_H

#include "qtensor/Import/Builder/Real.h"

namespace mlir::qtensor {

/// Some whole axes to reduce over. They are kept, with size 1,
/// until `finish`.
struct Reduction {
  Ints axes;
  /// Those of the input.
  SmallVector<Size> sizes;

  /// No `dims`, or an empty list, means all.
  static std::optional<Reduction> over(Emitter &emitter, Value input,
                                       const std::optional<Ints> &dims);

  Size getCount() const;
  /// Returns that count as a tensor.
  Real count(Real like) const;
  /// Returns the positions along the one axis.
  Real getPositions(Real like) const;
  /// Makes the model refuse sizes that leave nothing to reduce, as PyTorch does
  /// for an op with no result then.
  void requireElements(Real x) const;
  Real sum(Real x) const;
  Real max(Real x) const;
  Real min(Real x) const { return -max(-x); }
  Real mean(Real x) const {
    return getCount() == 1 ? sum(x) : sum(x) / count(x);
  }
  Value finish(Real x, std::optional<bool> keepDims) const;
};

} // namespace mlir::qtensor

#endif // QTENSOR_IMPORT_BUILDER_REDUCTION_H
