//===- BlockedTensor.h - A tensor with a number for each block --*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_BLOCKS_BLOCKEDTENSOR_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_BLOCKS_BLOCKEDTENSOR_H

#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"

namespace mlir::qtensor {

/// Returns the tensor that a chain of reshapes, which may be empty, starts
/// from.
Value getUnreshaped(Value tensor);

/// A tensor that is a reshape of `counts`, combined with `parameters` of which
/// each covers a run of those along one of the tensor's axes.
struct BlockedTensor {
  /// They have eps 1.
  Value counts;
  Value parameters;
  /// The axis of `counts` that is one block.
  int64_t blockAxis;

  /// Matches counts times steps, whose blocks lie along `axis` of `tensor`.
  static std::optional<BlockedTensor> matchSteps(Value tensor, int64_t axis);
  /// Likewise, for counts plus offsets.
  static std::optional<BlockedTensor> matchOffsets(Value tensor, int64_t axis);

  int64_t getBlockSize() const {
    return getTensorType(counts).getShape()[blockAxis];
  }
  /// Returns the sizes that the parameters broadcast to, if each block is cut
  /// into `parts`.
  SmallVector<Size> getParameterSizes(int64_t parts = 1) const;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_BLOCKS_BLOCKEDTENSOR_H
