//===- Pointwise.h - Elementwise ops as functions of numbers ----*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_POINTWISE_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_POINTWISE_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// Whether `op` gives reals, each from the operands' elements at its position.
bool isPointwise(Operation *op);

/// Applies a pointwise op in double precision.
NDArray evaluatePointwise(Operation *op, ArrayRef<NDArray> operands);

NDArray roundToF32(const NDArray &values);

/// A pointwise op that never falls as its one variable operand rises, and does
/// not broadcast it. The other operand, if there is one, is a constant.
struct RisingOp {
  Operation *op;
  unsigned variable;
  std::optional<NDArray> constant;

  static std::optional<RisingOp> match(Operation *op);
  /// Returns the ops of this kind that lead to `value`, the earliest first.
  static SmallVector<RisingOp, 0>
  matchChain(Value value, function_ref<bool(const RisingOp &)> accept);

  Value getInput() const { return op->getOperand(variable); }
  bool isLimit() const { return isa<ClampOp, MaximumOp, MinimumOp>(op); }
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

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_POINTWISE_H
