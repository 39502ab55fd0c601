//===- CarriedGrids.h - Grids that pass through regions ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_CARRIEDGRIDS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_CARRIEDGRIDS_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// Infers the grids of the tensors that a `qtensor.while`, or an op with
/// upstream's `RegionBranchOpInterface`, passes into its regions and out of
/// them. Their types must be pinned.
class CarriedGrids {
public:
  explicit CarriedGrids(Operation *op);

  /// Widens the grids of the regions' arguments until one round stays within
  /// them. `tryRegion` must infer the grids in a region, and change nothing
  /// else. Afterwards those are open again.
  void settleArguments(function_ref<void(Region &)> tryRegion);

  /// Gives the rest their grids, once the regions have been inferred for good.
  void settleResults();

private:
  /// Values that must have one type, and those that they are copies of.
  struct Carried {
    SmallVector<Value> targets;
    SmallVector<OpOperand *> sources;
    Grid grid = {};

    Grid joinSources() const;
    void apply() const;
  };

  void connect(MutableArrayRef<OpOperand> sources, ValueRange targets);

  Operation *op;
  /// Only those whose grid has not been declared.
  SmallVector<Carried, 0> carried;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_CARRIEDGRIDS_H
