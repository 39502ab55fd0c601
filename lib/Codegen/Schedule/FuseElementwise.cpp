//===- FuseElementwise.cpp - Merge elementwise ops into epilogues ---------===//

#include "../Combiner.h"
#include "../Plan/Contraction.h"
#include "KernelContents.h"
#include "qtensor/Codegen/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_FUSEELEMENTWISEPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Whether `op` reads the result of a reduction that could keep its sums in
/// registers for it.
static bool isEpilogue(linalg::GenericOp op) {
  return llvm::any_of(op.getInputs(), [](Value input) {
    auto producer = input.getDefiningOp<linalg::GenericOp>();
    return producer && producer.getNumReductionLoops() != 0 &&
           input.hasOneUse();
  });
}

/// Whether `reduction` only sums up one tensor, or takes a maximum, and can
/// compute the elements of `producer` as it goes.
static bool canComputeTerms(linalg::GenericOp reduction,
                            linalg::GenericOp producer) {
  Operation *combiner = findCombiner(reduction);
  return combiner &&
         (reduction.getNumDpsInputs() == 1 ||
          !isa<arith::AddIOp, arith::AddFOp>(combiner)) &&
         !isEpilogue(producer) && !hasGroups(producer) &&
         llvm::none_of(*producer.getBody(),
                       llvm::IsaPred<tensor::ExtractOp, arith::IndexCastOp>);
}

/// Each fusion copies both bodies, and LLVM's time grows faster than a body
/// does. With a limit, compile time stays linear. The store that this costs is
/// nothing beside so many ops.
static bool areShortEnough(linalg::GenericOp first, linalg::GenericOp second) {
  constexpr size_t kMaxFusedOps = 400;
  return first.getBody()->getOperations().size() +
             second.getBody()->getOperations().size() <=
         kMaxFusedOps;
}

static bool shouldFuse(OpOperand *operand) {
  auto producer = operand->get().getDefiningOp<linalg::GenericOp>();
  auto consumer = dyn_cast<linalg::GenericOp>(operand->getOwner());
  if (!producer || !consumer || !producer->hasOneUse() ||
      producer->getBlock() != consumer->getBlock() ||
      !readsEachElementOnce(consumer, operand) ||
      !areShortEnough(producer, consumer) ||
      (hasGroups(producer) && hasGroups(consumer)))
    return false;
  // Upstream keeps a result that its op reads, and a kernel has only one.
  if (producer.payloadUsesValueFromOperand(producer.getDpsInitOperand(0)))
    return false;
  if (consumer.getNumReductionLoops() != 0)
    return consumer.isDpsInput(operand) && canComputeTerms(consumer, producer);
  return !isEpilogue(producer) || !isEpilogue(consumer);
}

/// Upstream generalizes every named op but this one.
static LogicalResult generalizeMap(linalg::MapOp op,
                                   PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics())
    return failure();
  auto generic = linalg::GenericOp::create(
      rewriter, op.getLoc(), op->getResultTypes(), op.getInputs(), op.getInit(),
      op.getIndexingMapsArray(), op.getIteratorTypesArray());
  rewriter.inlineRegionBefore(op.getMapper(), generic.getRegion(),
                              generic.getRegion().end());
  generic.getBody()->addArgument(op.getInit().getType().getElementType(),
                                 op.getLoc());
  rewriter.replaceOp(op, generic);
  return success();
}

namespace {
struct FuseElementwise final
    : qtensor::impl::FuseElementwisePassBase<FuseElementwise> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(generalizeMap);
    linalg::populateLinalgNamedOpsGeneralizationPatterns(patterns);
    linalg::populateElementwiseOpsFusionPatterns(patterns, shouldFuse);
    // Going from the top, a chain is whole before it meets another.
    if (failed(applyPatternsGreedily(
            getOperation(), std::move(patterns),
            GreedyRewriteConfig().setUseTopDownTraversal().setMaxIterations(
                GreedyRewriteConfig::kNoLimit))))
      signalPassFailure();
  }
};
} // namespace
