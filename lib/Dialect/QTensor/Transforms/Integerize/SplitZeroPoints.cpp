//===- SplitZeroPoints.cpp - Take run-time zero points out of sums --------===//

#include "../MonotonicOp.h"
#include "../Views.h"
#include "../Weights.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_SPLITZEROPOINTSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// sum((q + c) * w) is sum(q * w) + c * sum(w), if `c` is the same for all
/// terms.
static LogicalResult splitZeroPoint(ContractOp op, PatternRewriter &rewriter) {
  SmallVector<OpOperand *> chain{&op.getLhsMutable()};
  while (hasAnyTrait<IsView>(chain.front()->get().getDefiningOp()))
    chain.insert(chain.begin(),
                 &chain.front()->get().getDefiningOp()->getOpOperand(0));
  auto sum = chain.front()->get().getDefiningOp<AddOp>();
  if (!sum || !getGrid(op) || !getGrid(sum.getLhs()).hasUnitSteps() ||
      !getGrid(sum.getRhs()).hasUnitSteps() ||
      !isBroadcast(sum.getRhs(), sum.getLhs()) ||
      getGrid(sum.getLhs()).range.getCount() > UINT8_MAX + 1)
    return failure();
  std::optional<TypedArray> weights = evaluateWeights(op.getRhs());
  if (!weights)
    return failure();

  // The new ops are staged apart, since the zero point may turn out not to
  // follow.
  Region detached(op);
  Block &staged = detached.emplaceBlock();
  TensorBuilder b(op.getLoc(), &staged);
  Value shift = sum.getRhs();
  for (OpOperand *use : chain)
    shift = shift ? followOperand(b, *use, shift) : shift;
  if (!shift)
    return failure();
  auto builder = OpBuilder::atBlockEnd(&staged);
  Value products = sum.getLhs();
  for (OpOperand *use : chain) {
    Operation *user = use->getOwner();
    SmallVector<Value> operands(user->getOperands());
    operands.front() = products;
    products = cloneOnto(builder, user, operands,
                         getTensorType(user->getResult(0)).getAxes());
  }
  Value totals = b.quantizedConstant(
      op.getDimRule()->sumOverReductions(1, *weights).getTotal(),
      getGrid(op).eps);
  Value correction = b.mul(shift, totals);
  for (Operation &added : staged)
    setGrid(added.getResult(0), applyEpsLaw(&added));
  if (!getGrid(products) || !getGrid(correction))
    return failure();
  for (Operation &added : llvm::make_early_inc_range(staged)) {
    added.remove();
    rewriter.insert(&added);
  }
  rewriter.replaceOpWithNewOp<AddOp>(op, op.getType(), products, correction);
  return success();
}

namespace {
struct SplitZeroPoints final
    : qtensor::impl::SplitZeroPointsPassBase<SplitZeroPoints> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(splitZeroPoint);
    if (failed(rewriteFunctions(getOperation(), Precondition::EpsInferred,
                                std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
