//===- Tiling.h - The register tile of a loop nest --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_TILING_H
#define QTENSOR_LIB_CODEGEN_TILES_TILING_H

#include "LoopNest.h"

namespace mlir::qtensor {

/// How a reduction runs on the dot instruction. One step broadcasts `depth`
/// adjacent activations to all lanes, and multiplies each lane's own weights.
struct DotPlan {
  /// Indices of accesses.
  unsigned activation;
  unsigned weights;
  IntegerType factorType;
  /// The reduction loops that walk adjacent activations together, outermost
  /// first. In channels-last order they are a row of taps, and the channels.
  SmallVector<unsigned> runLoops;
  /// The other reduction loops.
  SmallVector<unsigned> tapLoops;
  /// The steps that cover one run. Weights past its end are zero, so the last
  /// step may read a few bytes beyond the activations.
  int64_t numSteps;
  int64_t largestCode;
  /// If it is not 0, this many steps in a row add up their products in words,
  /// and weights that could overflow those are kept apart. It divides
  /// `numSteps`.
  int64_t stepsPerWord = 0;
  /// Whether the dot takes each activation less 128, as a signed byte.
  bool isSigned = false;
  /// The cycles that a step takes for each vector of sums, roughly.
  double stepCycles = 1;

  int64_t getDepth() const { return 32 / factorType.getWidth(); }
  /// Returns the steps of one round of the innermost loop.
  int64_t getStepsPerGroup() const {
    return std::max<int64_t>(stepsPerWord, 1);
  }
  /// Returns the steps of all runs together.
  int64_t countSteps(const LoopNest &nest) const {
    return nest.getTripCount(tapLoops).getStatic() * numSteps;
  }
  /// Whether a tap loop's stride is chosen at run time, as an image's width is.
  bool hasRunTimeStride(const LoopNest &nest, unsigned loop) const {
    return !nest.accesses[activation].strides[loop].isStatic();
  }
};

/// A tile is `rows` vectors of `lanes` results. No tile is partial: the last
/// one along a loop moves back over its neighbour, and stores some results
/// again. So one body serves all sizes, with no tail loops. Only a run-time
/// size that is less than `lanes` needs a second body, with masks.
struct Tiling {
  /// The loop that lanes run along, if there is one.
  std::optional<unsigned> laneLoop;
  int64_t lanes = 1;
  /// `lanes`, rounded up to the whole registers that a dot works on.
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

  std::optional<DotPlan> dot;
  /// Whether to unroll all reduction loops, and not just a short last one.
  bool unrollsReduction = false;
  /// A table of up to this many bytes is loaded whole, if the lanes share it.
  int64_t permutedTableBytes = 0;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_TILING_H
