//===- FuseElementwise.cpp - Merge elementwise ops into epilogues ---------===//

#include "../Combiner.h"
#include "../Plan/Contraction.h"
#include "KernelContents.h"
#include "qtensor/Codegen/Passes.h"
#include "qtensor/Support/ElementTypeUtils.h"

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

/// Whether the producer of `operand` belongs in its consumer, if that is all
/// that reads it.
static bool suitsFusion(OpOperand *operand) {
  auto producer = operand->get().getDefiningOp<linalg::GenericOp>();
  auto consumer = dyn_cast<linalg::GenericOp>(operand->getOwner());
  if (!producer || !consumer || producer->getBlock() != consumer->getBlock() ||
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

/// Whether `operand` is narrow integers made floats, which give a matmul of two
/// activations its columns. All rows of a tile then share each conversion, and
/// a cache of keys is read as it is stored.
static bool widensColumns(OpOperand *operand) {
  constexpr size_t kMostOps = 4;
  auto producer = operand->get().getDefiningOp<linalg::GenericOp>();
  auto matmul = dyn_cast<linalg::GenericOp>(operand->getOwner());
  if (!producer || !matmul || producer->getBlock() != matmul->getBlock() ||
      !producer.isSingleInputOutput() || producer.getNumReductionLoops() != 0 ||
      isEpilogue(producer) || !getElementTypeOrSelf(operand->get()).isF32() ||
      getByteWidth(getElementTypeOrSelf(producer.getInputs()[0])) > 2 ||
      producer.getBody()->getOperations().size() > kMostOps + 1 ||
      !readsEachElementOnce(producer, producer.getDpsInputOperand(0)) ||
      producer.hasIndexSemantics() ||
      !producer.getBody()->getOps<tensor::ExtractOp>().empty() ||
      matmul.getNumReductionLoops() != 1 || matmul.getNumDpsInputs() != 2 ||
      !matmul.isDpsInput(operand) ||
      llvm::any_of(matmul.getInputs(), [](Value input) {
        return matchPattern(input, m_Constant());
      }))
    return false;
  std::optional<MatmulLoops> loops = MatmulLoops::match(matmul);
  return loops ? loops->weights == operand->getOperandNumber()
               : readsEachElementOnce(matmul, operand);
}

static bool shouldFuse(OpOperand *operand) {
  return operand->get().hasOneUse() &&
         (suitsFusion(operand) || widensColumns(operand));
}

/// Whether `op` takes less time than storing its result and loading that: it
/// does an operation or two on one tensor that is no wider, and on broadcasts.
static bool isCheaperThanStore(linalg::GenericOp op) {
  constexpr size_t kMostOps = 2;
  if (op.getNumReductionLoops() != 0 || op.getNumResults() != 1 ||
      isEpilogue(op) || op.getBody()->getOperations().size() > kMostOps + 1 ||
      !llvm::all_of(op.getBody()->without_terminator(),
                    llvm::IsaPred<arith::AddFOp, arith::SubFOp, arith::MulFOp>))
    return false;
  auto isWhole = [&](OpOperand *input) {
    return readsEachElementOnce(op, input);
  };
  return llvm::count_if(op.getDpsInputOperands(), isWhole) == 1 &&
         !matchTranspose(op);
}

/// A norm or a quantizer reads a tensor twice: to reduce it, and to scale it.
/// If that is cheap, each gets a copy of the op that makes it.
static LogicalResult repeatForReduction(linalg::GenericOp op,
                                        PatternRewriter &rewriter) {
  if (!isCheaperThanStore(op) || !op->getResult(0).hasNUses(2))
    return failure();
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(op->getUses()));
  auto canFuse = [](OpOperand *use) {
    return suitsFusion(use) && linalg::areElementwiseOpsFusable(use);
  };
  auto reduces = [](OpOperand *use) {
    return cast<linalg::GenericOp>(use->getOwner()).getNumReductionLoops() != 0;
  };
  if (!llvm::all_of(uses, canFuse) || llvm::none_of(uses, reduces))
    return failure();
  Value copy = rewriter.clone(*op)->getResult(0);
  rewriter.modifyOpInPlace(uses[0]->getOwner(), [&] { uses[0]->set(copy); });
  return success();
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
    RewritePatternSet patterns(&getContext()), repeating(&getContext());
    patterns.add(generalizeMap);
    linalg::populateLinalgNamedOpsGeneralizationPatterns(patterns);
    linalg::populateElementwiseOpsFusionPatterns(patterns, shouldFuse);
    // Only a whole chain shows what it costs.
    repeating.add(repeatForReduction);
    linalg::populateElementwiseOpsFusionPatterns(repeating, shouldFuse);
    // Going from the top, a chain is whole before it meets another.
    auto config =
        GreedyRewriteConfig().setUseTopDownTraversal().setMaxIterations(
            GreedyRewriteConfig::kNoLimit);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns),
                                     config)) ||
        failed(applyPatternsGreedily(getOperation(), std::move(repeating),
                                     config)))
      signalPassFailure();
  }
};
} // namespace
