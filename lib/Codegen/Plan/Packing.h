//===- Packing.h - Lay constants out as tiles read them ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_PLAN_PACKING_H
#define QTENSOR_LIB_CODEGEN_PLAN_PACKING_H

#include "ContractionPlan.h"
#include "qtensor/Support/TypedArray.h"

namespace mlir::qtensor {

/// How a loop is cut into blocks of `lanes`. The last block moves back over its
/// neighbour, so none is partial.
struct Blocking {
  std::optional<unsigned> loop;
  int64_t lanes = 1;
  /// The room for those, of which the rest is zero.
  int64_t paddedLanes = lanes;
};

/// A constant in the layout `[group][block][step][lane][term]`. The steps of
/// one block are its panel, which a tile reads as one forward stream.
struct PackedConstant {
  TypedArray values;
  /// For each loop. That of the blocked loop is 1 or 0, and counts lanes within
  /// a block. Those of a run are 0, since its steps follow one another.
  SmallVector<Size> strides;
  int64_t blockStride = 0;

  int64_t getPanelSize() const {
    return ShapedType::getNumElements(values.getShape().take_back(3));
  }
  /// Returns `table`, which has equally many elements for each panel, with the
  /// strides that find those.
  PackedConstant forPanels(const LoopNest &nest, TypedArray table) const;
};

/// Returns the offset of each iteration of `loops`, in row-major order.
SmallVector<int64_t> getOffsets(const LoopNest &nest, const Access &access,
                                ArrayRef<unsigned> loops);

/// Returns the offset of the weight for each activation of each run, or nothing
/// where that is no term.
SmallVector<std::optional<int64_t>> getTerms(const LoopNest &nest,
                                             const ContractionPlan &plan);

/// Packs weights for the instruction of `plan`, whose columns `blocking` cuts.
PackedConstant packWeights(const LoopNest &nest, const ContractionPlan &plan,
                           Blocking blocking);

/// Packs the elements of `access` at the offsets `terms`, of which `adjacent`
/// make a step. This sets the strides of the parallel loops only.
PackedConstant packTerms(const LoopNest &nest, const Access &access,
                         Blocking blocking,
                         ArrayRef<std::optional<int64_t>> terms,
                         int64_t adjacent);

/// Packs any other constant, with one term in each step.
PackedConstant packConstant(const LoopNest &nest, const Access &access,
                            Blocking blocking);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_PLAN_PACKING_H
