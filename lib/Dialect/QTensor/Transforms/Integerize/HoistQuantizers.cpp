//===- HoistQuantizers.cpp - Quantize before moving elements --------------===//
//
// A quantizer commutes with an op that only picks elements. In front of it, it
// joins the epilogue that computes them, and the op moves narrow codes.
//
//===----------------------------------------------------------------------===//

#include "HoistQuantizers.h"

#include "../Pointwise.h"
#include "Rescaler.h"
#include "Table.h"
#include "qtensor/Dialect/QTensor/IR/Functions.h"

using namespace mlir;
using namespace mlir::qtensor;

static bool isWorthHoistingOver(Operation *op, QuantizerAttr quantizer) {
  Value result = op->getResult(0);
  Grid grid = getGrid(result);
  // Parts that differ in eps are each rescaled once, straight into the result.
  if (isa<ConcatOp>(op))
    return !isNarrow(grid) || !grid.eps.getPerTensorStep();
  if (isNarrow(grid))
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
  auto chain = RisingOp::matchChain(op.getInput(), [](const RisingOp &link) {
    return !link.constant || link.constant->size() == 1;
  });
  Operation *mover = (chain.empty() ? op.getInput() : chain.front().getInput())
                         .getDefiningOp();
  if (!mover || getCopiedOperands(mover).empty() ||
      op.getQuantizer().getAxis() || op.getType().hasCodes() ||
      !isWorthHoistingOver(mover, op.getQuantizer()))
    return failure();
  bool isShared =
      !mover->hasOneUse() || llvm::any_of(chain, [](const RisingOp &link) {
        return !link.op->hasOneUse();
      });
  if ((isShared && !isa<ConcatOp>(mover)) || Table::match(op))
    return failure();

  SmallVector<Value> operands(mover->getOperands());
  for (OpOperand &copied : getCopiedOperands(mover)) {
    Value &part = operands[copied.getOperandNumber()];
    for (const RisingOp &link : chain)
      part = link.cloneOnto(rewriter, part);
    part = cloneOnto(rewriter, op, part, getTensorType(part).getAxes());
  }
  Value moved = cloneOnto(rewriter, mover, operands, op.getType().getAxes());
  moved.setType(op.getType());
  rewriter.replaceOp(op, moved);
  return success();
}

namespace {
/// Computes ops on constants, such as those that hoisting leaves on padding.
struct FoldPointwise final : RewritePattern {
  explicit FoldPointwise(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isPointwise(op) || !llvm::all_of(op->getOperands(), [](Value operand) {
          return operand.getDefiningOp<ConstantOp>();
        }))
      return failure();
    auto operands =
        llvm::map_to_vector<0>(op->getOperands(), [](Value operand) {
          return *getConstantElements(operand);
        });
    NDArray result = evaluatePointwise(op, operands);
    // The bits of a function are those of its polynomial.
    if (auto apply = dyn_cast<ApplyOp>(op))
      result = operands.front().map([&](double x) {
        functions::Scalar argument(static_cast<float>(x));
        return applyInF32(apply.getFunction(), argument).value();
      });
    if (isa<PowOp>(op))
      result = NDArray::zip(operands[0], operands[1], [](double x, double y) {
        return functions::pow(functions::Scalar(static_cast<float>(x)),
                              functions::Scalar(static_cast<float>(y)))
            .value();
      });
    rewriter.replaceOpWithNewOp<ConstantOp>(
        op, op->getResult(0).getType(), result.toAttr(rewriter.getF32Type()));
    return success();
  }
};
} // namespace

void qtensor::populateHoistQuantizersPatterns(RewritePatternSet &patterns) {
  patterns.add(hoistQuantizer).add<FoldPointwise>(patterns.getContext());
}
