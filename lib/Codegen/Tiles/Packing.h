//===- Packing.h - Lay constants out as tiles read them ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_PACKING_H
#define QTENSOR_LIB_CODEGEN_TILES_PACKING_H

#include "Tiling.h"

namespace mlir::qtensor {

/// A constant in which each block has its own copy of its lanes, adjacent and
/// in the order of use. So a tile reads its weights as one forward stream.
struct PackedConstant {
  ElementsAttr value;
  /// For each loop. That of the lane loop is 1 or 0, and counts within a block.
  /// Those of a dot's run are 0, since its steps follow one another.
  SmallVector<Size> strides;
  int64_t blockStride = 0;
};

/// The steps of a dot that hold the weights which could make a word of sums
/// overflow. A panel, the weights of one block, has a few in any places.
struct ExtraSteps {
  /// The number of each panel's first extra step. The next entry is its end.
  PackedConstant firsts;
  /// For each step, where its activations are: the index of each tap loop that
  /// has a run-time stride, and then the rest of the way from a row's first.
  ElementsAttr offsets;
  ElementsAttr weights;
};

struct Packing {
  PackedConstant constant;
  std::optional<ExtraSteps> extraSteps;
  /// What a signed dot's sums fall short by: 128 times each lane's weights.
  std::optional<PackedConstant> shortfall = {};
};

/// Returns the offset of each iteration of `loops`, in row-major order.
SmallVector<int64_t> getOffsets(const LoopNest &nest, const Access &access,
                                ArrayRef<unsigned> loops);

/// Packs the constant that access number `index` reads.
Packing packConstant(const LoopNest &nest, const Tiling &tiling,
                     unsigned index);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_PACKING_H
