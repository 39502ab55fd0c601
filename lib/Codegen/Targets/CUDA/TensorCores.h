//===- TensorCores.h - Multiply the panels of a stage -----------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_CUDA_TENSORCORES_H
#define QTENSOR_LIB_CODEGEN_TARGETS_CUDA_TENSORCORES_H

#include "SharedPanel.h"

namespace mlir::qtensor {

/// The bytes that a thread gives to one factor of an `mma.sync`.
struct Fragment {
  ArrayRef<Value> words;
  bool isUnsigned;
};

/// Adds the product of four words of activations and two of weights to the
/// thread's `kSumsPerFragment` sums.
void emitFragmentProduct(ImplicitLocOpBuilder &builder, Fragment left,
                         Fragment right, MutableArrayRef<Value> sums);

/// Emits the tensor core instructions of one thread. Its sums are, for each of
/// its fragments of rows and each of its fragments of columns, two adjacent
/// columns of one row and then those of the row 8 further on.
class TensorCores {
public:
  TensorCores(IndexBuilder &builder, const ContractionPlan &plan,
              const BlockTile &tile, Value shared, Value thread);

  int64_t getRowFragments() const {
    return tile.rows / kFragmentRows / tile.warpsAlongRows;
  }
  int64_t getColumnFragments() const {
    return tile.columns / kFragmentColumns / tile.warpsAlongColumns;
  }
  Value getSplit() const { return split; }
  /// Returns the row of the tile that a fragment's first or second half is for.
  Value getRow(int64_t fragment, int64_t half);
  /// Returns the first of this warp's columns.
  Value getFirstColumn();

  SmallVector<Value> multiply(SharedPanel &activations, SharedPanel &weights,
                              Value stage, ValueRange sums);
  /// Waits until at most `pending` calls of `multiply` still run.
  void wait(int64_t pending);
  /// Waits for all of them, and returns the sums that may be read from then on.
  SmallVector<Value> finish(SmallVector<Value> sums);

private:
  SmallVector<Value> loadFragments(Value address);
  SmallVector<Value> multiplyByWarps(SharedPanel &activations,
                                     SharedPanel &weights, Value stage,
                                     SmallVector<Value> sums);
  Value describe(Value address);
  SmallVector<Value> multiplyByWarpgroups(SharedPanel &activations,
                                          SharedPanel &weights, Value stage,
                                          SmallVector<Value> sums);

  IndexBuilder &b;
  const ContractionPlan &plan;
  const BlockTile &tile;
  Value shared;
  Value lane;
  Value warpRow;
  Value warpColumn;
  Value split;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_CUDA_TENSORCORES_H
