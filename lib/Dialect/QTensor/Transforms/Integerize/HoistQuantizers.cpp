//===- HoistQuantizers.cpp - Quantize before moving elements --------------===//
//
// A quantizer commutes with an op that only picks elements. In front of it, it
// joins the epilogue that computes them, and the op moves narrow codes.
//
//===----------------------------------------------------------------------===//

#include "../MonotonicOp.h"
#include "Rescaler.h"
#include "Table.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_HOISTQUANTIZERSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Whether `op` joins the two sides of one function of wide values, as in ELU.
/// Taken alone, a side may grow without bound where it is not chosen.
static bool joinsSidesOfFunction(Operation *op) {
  auto select = dyn_cast<SelectOp>(op);
  auto test =
      select ? select.getCondition().getDefiningOp<CompareOp>() : nullptr;
  return test && getSplatValue(test.getRhs()) &&
         !isNarrow(getGrid(test.getLhs())) &&
         llvm::any_of(getCopiedOperands(op), [](OpOperand &side) {
           Operation *own = side.get().getDefiningOp();
           while (joinsRescale(own))
             own = own->getOperand(0).getDefiningOp();
           return hasAnyTrait<IsTranscendental>(own);
         });
}

static bool isWorthHoistingOver(Operation *op, QuantizerAttr quantizer) {
  Value result = op->getResult(0);
  Grid grid = getGrid(result);
  // Parts that differ in eps are each rescaled once, straight into the result.
  if (isa<ConcatOp>(op))
    return !isNarrow(grid) || !grid.eps.getPerTensorStep();
  if (isNarrow(grid) || joinsSidesOfFunction(op))
    return false;
  // The f32 that would be moved is not faithful to so many steps.
  if (quantizer.getGrid().range.getMagnitude() > kMaxStepsInF32)
    return true;
  // Quantizing a whole tensor does not pay for a small part of it.
  auto count = [](Value value) {
    return getTensorType(value).getNumElements().getUpperBound();
  };
  return !isa<SliceOp, GatherOp>(op) ||
         2 * count(result) > count(op->getOperand(0));
}

static LogicalResult hoistQuantizer(QuantizeOp op, PatternRewriter &rewriter) {
  auto chain =
      MonotonicOp::matchChain(op.getInput(), [](const MonotonicOp &link) {
        return !link.constant || link.constant->size() == 1;
      });
  Operation *mover = (chain.empty() ? op.getInput() : chain.front().getInput())
                         .getDefiningOp();
  if (!mover || getCopiedOperands(mover).empty() ||
      op.getQuantizer().getAxis() || op.getType().hasCodes() ||
      !isWorthHoistingOver(mover, op.getQuantizer()))
    return failure();
  bool isShared =
      !mover->hasOneUse() || llvm::any_of(chain, [](const MonotonicOp &link) {
        return !link.op->hasOneUse();
      });
  if ((isShared && !isa<ConcatOp>(mover)) || Table::match(op))
    return failure();

  SmallVector<Value> operands(mover->getOperands());
  for (OpOperand &copied : getCopiedOperands(mover)) {
    Value &part = operands[copied.getOperandNumber()];
    for (const MonotonicOp &link : chain)
      part = link.cloneOnto(rewriter, part);
    part = cloneOnto(rewriter, op, part, getTensorType(part).getAxes());
  }
  Value moved = cloneOnto(rewriter, mover, operands, op.getType().getAxes());
  moved.setType(op.getType());
  rewriter.replaceOp(op, moved);
  return success();
}

namespace {
struct HoistQuantizers final
    : qtensor::impl::HoistQuantizersPassBase<HoistQuantizers> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(hoistQuantizer);
    // Hoisting leaves arithmetic on constants, such as padding.
    populateFoldPointwisePatterns(patterns);
    if (failed(rewriteFunctions(getOperation(), Precondition::EpsInferred,
                                std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
