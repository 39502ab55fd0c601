//===- MonotonicOp.h - Chains of ops that keep the order --------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_MONOTONICOP_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_MONOTONICOP_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// Applies a pointwise op in double precision.
NDArray evaluatePointwise(Operation *op, ArrayRef<NDArray> operands);

/// A continuous pointwise op that never falls as its one variable operand
/// rises, and does not broadcast it. Any other operand is a constant.
struct MonotonicOp {
  Operation *op;
  unsigned variable;
  std::optional<NDArray> constant;

  static std::optional<MonotonicOp> match(Operation *op);
  /// Returns the ops of this kind that lead to `value`, the earliest first.
  static SmallVector<MonotonicOp, 0>
  matchChain(Value value, function_ref<bool(const MonotonicOp &)> accept);

  Value getInput() const { return op->getOperand(variable); }
  bool isLimit() const { return op->hasTrait<IsLimit>(); }
  NDArray evaluate(const NDArray &input) const;
  /// Clones the op onto `input`, which may have other axes if the constant is
  /// a single number.
  Value cloneOnto(OpBuilder &builder, Value input) const;
};

/// Clones an op of one result onto new operands. The result has reals, and its
/// eps is inferred if that of the original is.
Value cloneOnto(OpBuilder &builder, Operation *op, ValueRange operands,
                ArrayRef<Axis> axes);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_MONOTONICOP_H
