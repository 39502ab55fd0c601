//===- MatmulPlan.h - See a loop nest as a matmul of bytes ------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CUDA_MATMULPLAN_H
#define QTENSOR_LIB_CODEGEN_CUDA_MATMULPLAN_H

#include "../Tiles/LoopNest.h"

namespace mlir::qtensor {

/// A nest as `groups x rows x columns` sums of products of bytes. For a
/// convolution the rows are output positions, and are gathered on the way to
/// shared memory, so the matmul stays implicit.
///
/// A row's terms lie in one run for each tap, which is copied in units. Bytes
/// of a unit that are no term get a weight of zero.
struct MatmulPlan {
  /// Indices of accesses.
  unsigned activation;
  unsigned weights;
  bool hasUnsignedActivation;
  bool hasUnsignedWeights;

  unsigned columnLoop;
  SmallVector<unsigned> groupLoops;
  SmallVector<unsigned> rowLoops;
  SmallVector<unsigned> tapLoops;
  SmallVector<unsigned> runLoops;

  int64_t unitBytes;
  int64_t unitsPerRun;
  /// The bytes of all runs together.
  int64_t depth;

  static std::optional<MatmulPlan> match(const LoopNest &nest);

  /// Returns constant weights as `[groups][columns][depth]`, with the depth
  /// rounded up to the widest copy.
  ElementsAttr packWeights(const LoopNest &nest) const;
};

/// Returns the largest power of two, up to `limit`, that divides `offset`, and
/// `strides` along all loops but `excluded`.
int64_t getAlignment(ArrayRef<Size> offset, ArrayRef<Size> strides,
                     ArrayRef<unsigned> excluded, int64_t limit);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CUDA_MATMULPLAN_H
