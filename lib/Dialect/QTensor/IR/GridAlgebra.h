//===- GridAlgebra.h - What the eps laws are built from ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_IR_GRIDALGEBRA_H
#define QTENSOR_LIB_DIALECT_QTENSOR_IR_GRIDALGEBRA_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// Does to steps that vary along a remapped axis what the op does to elements.
using RemapSteps = function_ref<std::optional<NDArray>(const NDArray &steps)>;

/// Returns the grid of an operand in terms of the op's loops, the first of
/// which are the result's axes. Eps is lost where the rule cannot move it.
Grid getAlignedGrid(DimRuleOpInterface op, unsigned operand,
                    RemapSteps remap = nullptr);

Grid multiplyGrids(Grid lhs, Grid rhs);

/// Returns the grid of values on `grid` times `constant`, which may vary along
/// one axis.
Grid scaleGrid(Grid grid, const NDArray &constant);

/// Returns the range of `values / eps`, if all of those are whole.
std::optional<Interval> locateOnGrid(const NDArray &values, EpsAttr eps);

/// Returns `coarse` in steps of `fine`, if those divide its own.
Grid refineGrid(Grid coarse, Grid fine, int64_t rank);

/// Takes the factors on `op`'s reduction loops out of `term`. Eps is lost
/// unless it is the same all along them.
Grid dropReducedFactors(DimRuleOpInterface op, Grid term);

/// Returns the grid of a sum, over `op`'s reduction loops, of terms on `term`.
Grid sumTerms(DimRuleOpInterface op, Grid term);

/// Returns the grids of the operands that `op` copies from, if all have one. A
/// constant takes the step of the others.
std::optional<SmallVector<Grid>> getCopiedGrids(Operation *op);

/// Returns the hull of `grids`, which keeps a zero point that they all share.
Grid getHull(ArrayRef<Grid> grids);

/// Returns the grid that holds all of `grids`, if their steps agree.
Grid joinGrids(const std::optional<SmallVector<Grid>> &grids);

bool variesAlong(EpsAttr eps, int64_t axis);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_IR_GRIDALGEBRA_H
