//===- FoldRanges.cpp - Drop ops that ranges show to be idle --------------===//
//
// The importer wraps every result of integer arithmetic around, since it knows
// no ranges. Most never reach the ends of their dtype.
//
//===----------------------------------------------------------------------===//

#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_FOLDRANGESPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Replaces `op` with `operand`, if that lies on the same grid.
static LogicalResult keepOperand(Operation *op, Value operand,
                                 PatternRewriter &rewriter) {
  QTensorType input = getTensorType(operand);
  if (!input.getGrid() || input != op->getResult(0).getType())
    return failure();
  rewriter.replaceOp(op, operand);
  return success();
}

static LogicalResult dropZeroTerm(AddOp op, PatternRewriter &rewriter) {
  Grid term = getGrid(op.getRhs());
  return term && term.range == Interval()
             ? keepOperand(op, op.getLhs(), rewriter)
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
  return isIdle ? keepOperand(op, op.getLhs(), rewriter) : failure();
}

static LogicalResult dropIdleChoice(SelectOp op, PatternRewriter &rewriter) {
  Grid flags = getGrid(op.getCondition());
  return flags && flags.range == Interval()
             ? keepOperand(op, op.getIfFalse(), rewriter)
             : failure();
}

namespace {
struct FoldRanges final : qtensor::impl::FoldRangesPassBase<FoldRanges> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(dropZeroTerm)
        .add(dropIdleChoice)
        .add(dropIdleBound<MinimumOp>)
        .add(dropIdleBound<MaximumOp>);
    FailIfOp::getCanonicalizationPatterns(patterns, &getContext());
    populateFoldPointwisePatterns(patterns);
    if (failed(rewriteFunctions(getOperation(), Precondition::EpsInferred,
                                std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
