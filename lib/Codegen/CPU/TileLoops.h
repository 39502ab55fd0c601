//===- TileLoops.h - Visit one thread's tiles of a nest ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_TILELOOPS_H
#define QTENSOR_LIB_CODEGEN_CPU_TILELOOPS_H

#include "../Tiles/KernelRewriter.h"
#include "CPUTarget.h"
#include "Share.h"

namespace mlir::qtensor {

/// A nest, and all that its code is emitted into.
struct NestSite {
  KernelRewriter &kernel;
  const LoopNest &nest;
  const Core &core;
  Share share;

  /// Passes the buffer of each access, and packs constants for `tiling`, but
  /// for those that `passOwn` gives an operand for.
  TileOperands
  passOperands(const Tiling &tiling,
               function_ref<std::optional<Operand>(unsigned access)> passOwn =
                   nullptr) const;
  /// Likewise, with the weights packed for `plan`. They then go through
  /// `passPacked`, if that is given.
  TileOperands passOperands(
      const Tiling &tiling, const ContractionPlan &plan,
      function_ref<Operand(PackedConstant &)> passPacked = nullptr) const;
  /// Passes packed weights as they are, and lets lookups share them.
  Operand passAsPacked(const ContractionPlan &plan,
                       const PackedConstant &weights) const;
};

/// Fetches some weights in each step of a loop, which carries the address.
struct Prefetch {
  Value first;
  /// The elements that each step fetches.
  Value pace;
  /// Whether those may be more than one line of the cache.
  bool spansLines;

  /// Returns the next address.
  Value emitStep(IndexBuilder &builder, Value weights, Value address) const;
};

/// One of the tiles that read a panel of weights in turn. The first would wait
/// for memory and the rest leave it idle, so each fetches part of the next.
struct PanelPart {
  Value tile;
  Value numTiles;

  /// For a panel that is read in `numSteps` of `width` elements, and ends at
  /// address `next`.
  Prefetch getPrefetch(IndexBuilder &builder, Value next, int64_t numSteps,
                       int64_t width) const;
};

/// A tile of rows, in one block or in all.
struct TileVisit {
  Value group;
  Value tile;
  /// These are set if a block stays in cache for a chunk of tiles.
  Value block = {};
  std::optional<PanelPart> part = {};

  void forEachBlock(IndexBuilder &builder, const Tiling &tiling,
                    function_ref<void(Value block)> body) const;
};

/// Emits a loop over one thread's share of all blocks of `numTiles` tiles of
/// rows in each group, in the order that `tiling` asks for.
void forEachTile(const NestSite &site, const Tiling &tiling, Size numTiles,
                 function_ref<void(const TileVisit &)> body);

/// Emits the loops over all units of all runs of a tile, which carry `state`
/// through `body`. With a `part`, they also fetch some of the next panel.
SmallVector<Value>
emitUnits(IndexBuilder &builder, TileMemory &memory, const LoopNest &nest,
          const ContractionPlan &plan, const Operand &weights,
          std::optional<PanelPart> part, SmallVector<Value> state,
          function_ref<SmallVector<Value>(Value unit, ValueRange state)> body);

/// Calls `body` with the rows of a register tile, and again with fewer for the
/// run-time sizes that a whole tile does not suit.
void forRows(const NestSite &site, const Tiling &tiling, const TileVisit &visit,
             function_ref<void(ArrayRef<Point>)> body);

/// Emits one thread's share of all register tiles. `microKernel` may be null.
void emitAllTiles(const NestSite &site, const Tiling &tiling,
                  const TileOperands &operands, MicroKernel microKernel);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_TILELOOPS_H
