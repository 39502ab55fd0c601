//===- MicroTile.h - The results that are computed together -----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_MICRO_MICROTILE_H
#define QTENSOR_LIB_CODEGEN_TARGETS_MICRO_MICROTILE_H

#include "MicroTarget.h"

namespace mlir::qtensor {

/// A few results along up to two parallel loops. The last tile along a loop
/// moves back over its neighbour, so none is partial.
struct MicroTile {
  /// For each parallel loop.
  SmallVector<int64_t> extents;
  /// The loop along which constants are packed side by side.
  std::optional<unsigned> columnLoop = {};
  /// Whether the results along that loop are the lanes of one vector.
  bool isVector = false;

  int64_t getColumns() const { return columnLoop ? extents[*columnLoop] : 1; }

  /// Returns the tile of a nest of static sizes. `plan` may be null.
  static MicroTile choose(const LoopNest &nest, const ContractionPlan *plan,
                          MicroCore core);
};

/// Returns the rows and the columns of each tile that `plan` could have.
SmallVector<std::pair<int64_t, int64_t>>
listDotTiles(const LoopNest &nest, const ContractionPlan &plan, MicroCore core);

/// Returns the instructions of one step of the tile of `plan`.
int64_t countStepInstructions(const ContractionPlan &plan,
                              const MicroTarget &target);
/// Returns a guess at those of the whole nest.
double countInstructions(const LoopNest &nest, const ContractionPlan &plan,
                         const MicroTarget &target);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_MICRO_MICROTILE_H
