//===- BlockTile.h - The part of a matmul that a block computes -*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_CUDA_BLOCKTILE_H
#define QTENSOR_LIB_CODEGEN_TARGETS_CUDA_BLOCKTILE_H

#include "../../Plan/ContractionPlan.h"
#include "CUDATarget.h"

namespace mlir::qtensor {

constexpr int64_t kWarpSize = 32;
/// The shape of one tensor core instruction of a warp.
constexpr int64_t kFragmentRows = 16, kFragmentColumns = 8, kFragmentDepth = 32;
/// The threads of a warp that hold parts of one row.
constexpr int64_t kThreadsPerRow = 4;
/// A thread holds two sums in each half of a fragment's rows.
constexpr int64_t kHalfRows = 8, kSumsPerFragment = 4;

/// A block walks the depth in steps. A step has a slab of activations and one
/// of weights for each of `splits`, whose sums are added up at the end.
struct BlockTile {
  int64_t rows;
  int64_t columns;
  int64_t warpsAlongRows;
  int64_t warpsAlongColumns = 1;
  int64_t splits = 1;
  /// Whether four warps multiply together, straight from shared memory.
  bool usesWarpgroups = false;
  /// The bytes of each row in a slab: 32, 64 or 128.
  int64_t slabBytes = 0;
  /// The steps that shared memory holds at once.
  int64_t stages = 0;
  int64_t blocksPerMultiprocessor = 0;
  /// Those that this leaves each thread beyond what it needs.
  int64_t spareRegisters = 0;

  int64_t getThreads() const {
    return kWarpSize * warpsAlongRows * warpsAlongColumns * splits;
  }
  int64_t getSumsPerThread() const {
    return rows * columns * splits / getThreads();
  }
  int64_t getStageBytes() const {
    return (rows + columns) * slabBytes * splits;
  }
  int64_t getSharedBytes() const {
    return std::max(stages * getStageBytes(),
                    (splits - 1) * rows * columns * 4);
  }
  int64_t countSteps(const LoopNest &nest, const ContractionPlan &plan) const {
    return llvm::divideCeilSigned(plan.getDepth(nest), slabBytes * splits);
  }

  /// Gives `plan` a tile. Returns a guess at the cycles, or why none fits.
  static llvm::Expected<double> choose(const LoopNest &nest,
                                       ContractionPlan &plan, const Chip &chip);
  /// Returns the tile that `choose` has recorded, unless `plan` names none.
  static std::optional<BlockTile>
  get(const LoopNest &nest, const ContractionPlan &plan, const Chip &chip);
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_CUDA_BLOCKTILE_H
