//===- SharedPanel.h - One factor of a matmul, in shared memory -*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_CUDA_SHAREDPANEL_H
#define QTENSOR_LIB_CODEGEN_TARGETS_CUDA_SHAREDPANEL_H

#include "../../Tiles/IndexBuilder.h"
#include "BlockTile.h"

namespace mlir::qtensor {

/// The rows of one factor that a block multiplies. In each stage there is a
/// slab for each split, whose 16-byte pieces are swizzled as tensor cores
/// expect, so that neither copies nor reads meet in a bank.
class SharedPanel {
public:
  /// Where the bytes come from.
  struct Source {
    Value memory;
    int64_t unitBytes;
    int64_t numUnits;
    /// Return the offset of a row of the panel, and that of a unit in a row.
    function_ref<Value(Value)> locateRow;
    std::function<Value(Value)> locateUnit;
    /// Whether neighbouring rows overlap, so that the first cache is of use.
    bool isReread;
  };

  /// The panel starts `offset` bytes into each stage of `shared`.
  SharedPanel(IndexBuilder &builder, const BlockTile &tile, Value shared,
              int64_t offset, int64_t rows, Value thread, Source source);

  /// Starts this thread's share of the copies of `step` into `stage`.
  void emitCopies(Value step, Value stage);

  /// Returns the offset in shared memory of a byte of a row. `extraRows` must
  /// be a multiple of 8, and so leaves the swizzle as it is.
  Value locate(Value stage, Value split, Value row, Value byte,
               int64_t extraRows = 0);

private:
  int64_t getUnitsPerStep() const {
    return tile.slabBytes * tile.splits / source.unitBytes;
  }

  IndexBuilder &b;
  const BlockTile &tile;
  Value shared;
  int64_t offset;
  int64_t rows;
  Source source;
  /// A thread copies the same unit of every so many rows.
  Value ownUnit;
  Value firstRow;
  int64_t rowStep;
  SmallVector<Value> rowOffsets;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_CUDA_SHAREDPANEL_H
