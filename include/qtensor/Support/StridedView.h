//===- StridedView.h - Where a tensor's elements lie in memory --*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_STRIDEDVIEW_H
#define QTENSOR_SUPPORT_STRIDEDVIEW_H

#include "qtensor/Support/Size.h"

namespace mlir::qtensor {

/// Places element `i` at `offset + i . strides`, counted in elements.
struct StridedView {
  SmallVector<Size> sizes;
  SmallVector<Size> strides;
  /// The terms of a sum.
  SmallVector<Size> offset = {};

  /// Returns a dense view whose axes are in row-major order, except that
  /// `innerAxis` comes last.
  static StridedView getDense(ArrayRef<Size> sizes,
                              std::optional<int64_t> innerAxis = std::nullopt);

  /// Returns the view whose axis `i` is axis `permutation[i]` of this one.
  StridedView transpose(ArrayRef<int64_t> permutation) const;

  /// Returns the part of `newSizes` that begins at `starts`. Empty `steps` are
  /// all 1.
  StridedView slice(ArrayRef<Size> starts, ArrayRef<Size> newSizes,
                    ArrayRef<int64_t> steps = {}) const;

  /// Returns the same elements under new sizes, if strides can express that.
  std::optional<StridedView> reshape(ArrayRef<Size> newSizes) const;
};

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_STRIDEDVIEW_H
