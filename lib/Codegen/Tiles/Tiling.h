//===- Tiling.h - The register tile of a loop nest --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_TILING_H
#define QTENSOR_LIB_CODEGEN_TILES_TILING_H

#include "../Plan/LoopNest.h"

namespace mlir::qtensor {

/// A tile is `rows` vectors of `lanes` results. No tile is partial: the last
/// one along a loop moves back over its neighbour, and stores some results
/// again. So one body serves all sizes, with no tail loops. Only a run-time
/// size that is less than `lanes` needs a second body, with masks.
struct Tiling {
  /// The loop that lanes run along, if there is one.
  std::optional<unsigned> laneLoop;
  int64_t lanes = 1;
  /// `lanes`, rounded up to the whole registers that an instruction works on.
  int64_t paddedLanes = 1;
  /// The number of tiles along `laneLoop`.
  Size numBlocks = 1;

  /// The other parallel loops that the weights depend on.
  SmallVector<unsigned> groupLoops;
  /// The rest. The rows of a tile differ in these, and share their weights.
  SmallVector<unsigned> rowLoops;
  int64_t rows = 1;
  /// Whether a tile's rows may wrap around the last of `rowLoops`. That wastes
  /// less of a short loop, but each row then needs an address of its own.
  bool rowsWrap = false;
  /// Whether the rows of a tile take turns in the output, as an image's colours
  /// do. They are then stored together, as one vector.
  bool rowsAlternate = false;

  /// The epilogue takes up to this many rows as one vector, a power of 2. Their
  /// instructions then alternate, and hide each other's latency.
  int64_t joinedRows = 1;

  /// If this is zero, each tile of rows visits all blocks in turn. Otherwise
  /// each block visits this many tiles of rows, and its weights stay in cache.
  int64_t tilesPerChunk = 0;

  /// Whether to unroll all reduction loops, and not just a short last one.
  bool unrollsReduction = false;
  /// The steps of the last loop that go in one round. This divides their
  /// number.
  int64_t stepsPerRound = 1;
  /// Likewise for the loop over blocks, in which the last one is nested.
  int64_t blocksPerRound = 1;
  /// Whether one row that a run-time size leaves has a body of its own.
  bool hasLoneRowBody = false;
  /// A table of up to this many bytes is loaded whole, if the lanes share it.
  int64_t permutedTableBytes = 0;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_TILING_H
