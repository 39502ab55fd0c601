//===- RangeFolds.cpp - Drop ops that ranges show to be idle --------------===//
//
// The importer wraps every result of integer arithmetic around, since it knows
// no ranges. Most never reach the ends of their dtype.
//
//===----------------------------------------------------------------------===//

#include "RangeFolds.h"

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Replaces `op` with its first operand, if that lies on the same grid.
static LogicalResult keepFirstOperand(Operation *op,
                                      PatternRewriter &rewriter) {
  QTensorType input = getTensorType(op->getOperand(0));
  if (!input.getGrid() || input != op->getResult(0).getType())
    return failure();
  rewriter.replaceOp(op, op->getOperand(0));
  return success();
}

static LogicalResult dropZeroTerm(AddOp op, PatternRewriter &rewriter) {
  Grid term = getGrid(op.getRhs());
  return term && term.range == Interval() ? keepFirstOperand(op, rewriter)
                                          : failure();
}

template <typename OpTy>
static LogicalResult dropIdleBound(OpTy op, PatternRewriter &rewriter) {
  Grid grid = getGrid(op.getLhs()), bound = getGrid(op.getRhs());
  if (!grid || grid.eps != bound.eps)
    return failure();
  bool isIdle = std::is_same_v<OpTy, MinimumOp>
                    ? grid.range.high <= bound.range.low
                    : grid.range.low >= bound.range.high;
  return isIdle ? keepFirstOperand(op, rewriter) : failure();
}

void qtensor::populateRangeFoldPatterns(RewritePatternSet &patterns) {
  patterns.add(dropZeroTerm)
      .add(dropIdleBound<MinimumOp>)
      .add(dropIdleBound<MaximumOp>);
}
