//===- TileEmitter.h - Emit the code of one register tile -------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_TILEEMITTER_H
#define QTENSOR_LIB_CODEGEN_TILES_TILEEMITTER_H

#include "TileMemory.h"
#include "TileRows.h"

namespace mlir::qtensor {

struct TileOperands {
  /// One for each access of the nest.
  SmallVector<Operand, 0> accesses;
};

/// Emits the innermost reduction of a tile in place of its body, from its first
/// values.
using MicroKernel =
    function_ref<RowVectors(TileMemory &memory, const RowVectors &first)>;

/// Emits the tile in `block` whose rows are at `rows`: its reduction, with the
/// sums in registers, then its epilogue and its stores.
void emitTile(IndexBuilder &builder, const LoopNest &nest, const Tiling &tiling,
              const TileOperands &operands, ArrayRef<Point> rows, Value block,
              MicroKernel microKernel = nullptr);

/// The vectors that an epilogue has loaded ahead of time, by access and row.
using EarlyLoads = DenseMap<std::pair<unsigned, size_t>, Value>;

/// Loads `accesses` for the epilogue of `rows`, which give the first lane too.
EarlyLoads emitEarlyLoads(IndexBuilder &builder, const LoopNest &nest,
                          const Tiling &tiling, const TileOperands &operands,
                          ArrayRef<Point> rows, ArrayRef<unsigned> accesses);

/// Emits the step of the reduction that takes the lanes at `point` into `sums`.
/// If `activeLanes` is not null, no others are read, and their sums are
/// garbage.
Value emitReductionStep(IndexBuilder &builder, const LoopNest &nest,
                        const Tiling &tiling, const TileOperands &operands,
                        const Point &point, Value sums, Value activeLanes);

/// Emits the epilogue and its stores. `sums` have each row's reduction but for
/// its first value, so it must have a combiner. Without a `block`, `rows` give
/// the first lane too.
void emitEpilogue(IndexBuilder &builder, const LoopNest &nest,
                  const Tiling &tiling, const TileOperands &operands,
                  ArrayRef<Point> rows, ArrayRef<Value> sums,
                  const EarlyLoads &loaded = EarlyLoads(), Value block = {});

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_TILEEMITTER_H
