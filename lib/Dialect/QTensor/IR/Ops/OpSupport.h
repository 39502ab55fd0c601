//===- OpSupport.h - What the definitions of ops share ----------*- C++ -*-===//
//
// Each file of this folder has all that defines some ops: for each its
// dimension rule, its eps law, its bits, its verifier and its folder.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_IR_OPS_OPSUPPORT_H
#define QTENSOR_LIB_DIALECT_QTENSOR_IR_OPS_OPSUPPORT_H

#include "../GridAlgebra.h"

#include <cmath>

namespace mlir::qtensor {

using Index = ArrayRef<int64_t>;
using FactorKind = DimRule::Factor::Kind;
using AxisAccess = DimRule::OperandAxis::Access;

inline float toF32(double value) { return static_cast<float>(value); }

/// Clamps `value` to `bounds`, with NaN going to the low one.
inline double clampToRange(double value, Interval bounds) {
  auto low = static_cast<double>(bounds.low);
  return value > low ? std::min(value, static_cast<double>(bounds.high)) : low;
}

/// Returns `value` if it can stand for the result of `op`, and else null.
inline Value ifSameType(Operation *op, Value value) {
  return value.getType() == op->getResult(0).getType() ? value : Value();
}

/// Replaces `op` with `value`, if that has the type of its result.
inline LogicalResult replaceIfSameType(Operation *op, Value value,
                                       PatternRewriter &rewriter) {
  if (!ifSameType(op, value))
    return failure();
  rewriter.replaceOp(op, value);
  return success();
}

/// Lets an op of one operand skip an op of its own kind in front of it.
template <typename OpTy>
LogicalResult skipRepetition(OpTy op, PatternRewriter &rewriter) {
  auto producer = op.getInput().template getDefiningOp<OpTy>();
  if (!producer)
    return failure();
  rewriter.modifyOpInPlace(
      op, [&] { op.getInputMutable().assign(producer.getInput()); });
  return success();
}

/// Checks that `op` can cut or join `value` along `axis`.
inline LogicalResult verifyHasAxis(Operation *op, Value value, int64_t axis) {
  QTensorType type = getTensorType(value);
  if (axis >= type.getRank())
    return op->emitOpError() << "needs an axis " << axis
                             << ", but the shape is " << type.getAxes();
  return success();
}

/// Lets an axis of `size` be empty only if `numIndices` into it then is zero.
inline void requirePositions(DimRule &rule, Size size, Size numIndices) {
  for (Symbol symbol : size.getSymbols())
    if (!numIndices.divide(Size(symbol)))
      rule.minimums.push_back({Size(symbol), 1});
}

/// Whether `result` is codes that hold the whole numbers of `law` as they are.
inline bool holdsPositions(Value result, Grid law) {
  Grid declared = getGrid(result);
  return law && getTensorType(result).hasCodes() && declared.eps == law.eps &&
         declared.zeroPoint == 0 && declared.range.contains(law.range);
}

/// Returns what `move` makes of `operand`, if that is a constant.
inline Attribute foldMovement(Operation *op, Attribute operand,
                              function_ref<TypedArray(TypedArray)> move) {
  auto elements = dyn_cast_if_present<ElementsAttr>(operand);
  if (!elements || !getTensorType(op->getResult(0)).getNumElements().isStatic())
    return {};
  return move(TypedArray::fromAttr(elements)).toAttr();
}

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_IR_OPS_OPSUPPORT_H
