//===- MergeSiblings.h - Merge matmuls of one input -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_STACKS_MERGESIBLINGS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_STACKS_MERGESIBLINGS_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// Merges the contractions in `block` that differ only in their constant
/// weights. The old ones are left without users.
void mergeSiblingContractions(Block &block);

/// If the slices of a merged contraction go on to like rescales or biases, does
/// those in front of the slices, as one epilogue. This changes no bits.
void populateMergeEpiloguesPatterns(RewritePatternSet &patterns);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_STACKS_MERGESIBLINGS_H
