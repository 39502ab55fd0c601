//===- IntegerMarks.h - Say which reals are a source's integers -*- C++ -*-===//
//
// A front end imports integers as reals, before any range is known. The
// attributes `qtensor.exact`, `qtensor.cast` and `qtensor.carried_ranges` tell
// `qtensor-propagate-eps`, which removes them, where f32 must not round.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_INTEGERMARKS_H
#define QTENSOR_DIALECT_QTENSOR_IR_INTEGERMARKS_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include <cmath>

namespace mlir::qtensor {

/// Stands, with either sign, for an integer that no grid holds, such as the
/// least int64. It can be moved and compared, but not computed with.
constexpr int64_t kHugeInteger = Interval::kLimit - 1;

/// Marks the arithmetic after `previous`, or from the start of `block` if that
/// is null, and up to `end`.
inline void markExact(Block *block, Operation *previous, Block::iterator end) {
  for (Operation &op : llvm::make_range(
           previous ? std::next(previous->getIterator()) : block->begin(), end))
    if (hasAnyTrait<IsArithmetic, IsContraction>(&op) || isSum(&op) ||
        isSerialSum(&op) || isa<RoundOp, DotOp>(op))
      op.setDiscardableAttr(QTensorDialect::kExactAttrName,
                            UnitAttr::get(op.getContext()));
}

/// Passes the mark of `op` on to what has been built to replace it, which lies
/// between `previous` and it.
inline void passOnExactMark(Operation *op, Operation *previous) {
  if (op->hasAttr(QTensorDialect::kExactAttrName))
    markExact(op->getBlock(), previous, op->getIterator());
}

/// Whether `op` divides by constant powers of two, which moves bits and no
/// more.
inline bool isShift(DivOp op) {
  constexpr double kMaxShift = 0x1p40;
  std::optional<NDArray> divisors = getConstantElements(op.getRhs());
  return divisors && llvm::all_of(divisors->getValues(), [](double divisor) {
           divisor = std::abs(divisor);
           return divisor == std::exp2(std::ilogb(divisor)) &&
                  divisor <= kMaxShift;
         });
}

/// Like `getConstantElements`, but also sees integers that are held as codes.
inline std::optional<NDArray> getConstantNumbers(Value value) {
  if (auto reshape = value.getDefiningOp<ReshapeOp>()) {
    std::optional<NDArray> moved = getConstantNumbers(reshape.getInput());
    return moved ? std::optional(moved->reshape(reshape.getType().getShape()))
                 : std::nullopt;
  }
  auto dequantize = value.getDefiningOp<DequantizeOp>();
  if (!dequantize)
    return getConstantElements(value);
  Grid grid = getGrid(dequantize.getInput());
  if (!grid.hasUnitSteps() || grid.zeroPoint != 0)
    return std::nullopt;
  return getConstantElements(dequantize.getInput());
}

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_INTEGERMARKS_H
