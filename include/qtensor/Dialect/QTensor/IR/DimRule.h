//===- DimRule.h - An op's loops, and how it indexes operands ---*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_DIMRULE_H
#define QTENSOR_DIALECT_QTENSOR_IR_DIMRULE_H

#include "qtensor/Dialect/QTensor/IR/Size.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/IR/AffineMap.h"

namespace mlir::qtensor {

/// Describes an op as a loop nest: one loop for each axis of the result, and
/// inside those, the loops that it reduces over.
struct DimRule {
  SmallVector<Axis> resultAxes;
  SmallVector<Size> reductionSizes;
  /// For each operand, the map from the loops to its indices.
  SmallVector<AffineMap> operandMaps;
  /// The first operand is indexed as if each axis were padded by this much.
  /// Both are empty for an op without windows.
  SmallVector<int64_t> padLow;
  SmallVector<int64_t> padHigh;

  unsigned getNumLoops() const {
    return resultAxes.size() + reductionSizes.size();
  }
  bool isPadded() const;
  /// Returns the loop that indexes `axis` of an operand directly, if one does.
  std::optional<unsigned> getLoop(unsigned operand, int64_t axis) const;

  /// Sums the `values` of an operand whose axes are all loops over the
  /// reductions. The sums broadcast over the result.
  NDArray sumOverReductions(unsigned operand, const NDArray &values) const;
};

/// Returns the rule of an elementwise op, whose axes of size 1 broadcast.
FailureOr<DimRule> getBroadcastRule(Operation *op);

/// Gives the unnamed axes of `result` the names of those of `input` that a
/// reshape leaves whole.
void carryNames(ArrayRef<Axis> input, MutableArrayRef<Axis> result);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_DIMRULE_H
