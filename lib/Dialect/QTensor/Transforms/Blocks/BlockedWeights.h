//===- BlockedWeights.h - A quantized matrix, block by block ----*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_BLOCKS_BLOCKEDWEIGHTS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_BLOCKS_BLOCKEDWEIGHTS_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// A constant matrix whose elements are `counts * steps`.
struct BlockedWeights {
  /// `[rows, blocks, terms]`. With a step for each row there is one block.
  TypedArray counts;
  /// They broadcast over the counts.
  NDArray steps;

  /// Reads `matrix`, whose `axis` is the one that blocks lie along.
  static std::optional<BlockedWeights> read(Value matrix, int64_t axis);

  int64_t getNumBlocks() const { return counts.getShape()[1]; }
  int64_t getBlockSize() const { return counts.getShape()[2]; }
  /// Returns the same matrix in blocks of `size`, which divides the present.
  BlockedWeights cut(int64_t size) const;
  /// Returns the sum of the elements of each row.
  NDArray sumRows() const;
};

/// Counts as unsigned bytes, less zero points that broadcast over them.
struct UnsignedCodes {
  TypedArray codes;
  NDArray zeroPoints;
  int64_t largestCode;

  /// Returns nothing if the counts of a block span more than a byte does, or
  /// are too large for f32.
  static std::optional<UnsignedCodes> of(const TypedArray &counts);
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_BLOCKS_BLOCKEDWEIGHTS_H
