//===- TileEmitter.h - Emit the code of one register tile -------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_TILEEMITTER_H
#define QTENSOR_LIB_CODEGEN_TILES_TILEEMITTER_H

#include "TileMemory.h"
#include "TileRows.h"

namespace mlir::qtensor {

struct TileOperands {
  /// One for each access of the nest.
  SmallVector<Operand, 0> accesses;

  /// The memory of a dot's `ExtraSteps`.
  struct Extra {
    Operand firsts;
    Value offsets;
    Value weights;
  };
  std::optional<Extra> extraSteps;
  /// See `Packing::shortfall`.
  std::optional<Operand> shortfall;
  /// If set, a dot fetches part of the next panel of weights as it goes.
  std::optional<PanelPart> prefetch;
};

/// Emits the tile in `block` whose rows are at `rows`: its reduction, with the
/// sums in registers, then its epilogue and its stores.
void emitTile(IndexBuilder &builder, const LoopNest &nest, const Tiling &tiling,
              const TileOperands &operands, ArrayRef<Point> rows, Value block);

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
/// its first value, so it must have a combiner.
void emitEpilogue(IndexBuilder &builder, const LoopNest &nest,
                  const Tiling &tiling, const TileOperands &operands,
                  ArrayRef<Point> rows, ArrayRef<Value> sums,
                  const EarlyLoads &loaded);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_TILEEMITTER_H
