//===- ChooseTiling.h - Choose the tile of a loop nest ----------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_CHOOSETILING_H
#define QTENSOR_LIB_CODEGEN_CPU_CHOOSETILING_H

#include "../Plan/ContractionPlan.h"
#include "../Tiles/Tiling.h"
#include "CPUTarget.h"

namespace mlir::qtensor {

/// The options of a plan that hold `Tiling::rowsWrap` and `tilesPerChunk`.
constexpr StringRef kWrapOption = "wrap", kChunkOption = "chunk";

/// Chooses the tile of a nest that has no plan. `isInBlock` says that the nest
/// is one of a kernel that works by rows.
Tiling chooseTiling(const LoopNest &nest, const Core &core, bool isInBlock);

/// Gives `plan` a tile whose sums stay in vector registers, and the order of
/// those tiles. Returns a guess at the cycles.
double chooseRegisterTile(const LoopNest &nest, ContractionPlan &plan,
                          const Core &core, bool isInBlock);

/// Whether the tile of `plan` is of the kind that `chooseRegisterTile` gives.
bool isRegisterTile(const LoopNest &nest, const ContractionPlan &plan,
                    const Core &core);

/// Sets how the epilogue of a tile that has its shape is computed.
void shapeEpilogue(const LoopNest &nest, Tiling &tiling, const Core &core);

/// Returns `Tiling::tilesPerChunk` for a tiling that has its shape.
int64_t chooseTilesPerChunk(const LoopNest &nest, const Tiling &tiling,
                            const Core &core);

/// Returns the tiling that `plan` describes.
Tiling getTiling(const LoopNest &nest, const ContractionPlan &plan,
                 const Core &core);

/// What one step reads along a loop: `taps` elements, which move on by `shift`.
struct Window {
  unsigned tapLoop;
  int64_t taps;
  int64_t shift;
};

/// Returns the window that makes neighbouring rows read the same elements.
std::optional<Window> findOverlap(const LoopNest &nest, const Tiling &tiling);

/// Tiles are chosen for this value of a size.
int64_t getTypicalValue(Size size);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_CHOOSETILING_H
