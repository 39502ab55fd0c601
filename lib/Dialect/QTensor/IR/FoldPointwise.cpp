//===- FoldPointwise.cpp - Compute pointwise ops on constants -------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Whether a constant of the type of `op`'s result says all that `op` does.
/// Its eps may be yet to be inferred, and its integers wider than an f32.
static bool mayBecomeConstant(Operation *op) {
  Grid result = getGrid(op->getResult(0));
  if (result.isInferred)
    return !result.isTooWideForF32();
  return !op->hasAttr(QTensorDialect::kExactAttrName) &&
         !op->hasAttr(QTensorDialect::kCastAttrName) &&
         llvm::none_of(op->getOperands(),
                       [](Value operand) { return getGrid(operand).eps; });
}

namespace {
struct FoldPointwise final : OpInterfaceRewritePattern<PointwiseOpInterface> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(PointwiseOpInterface op,
                                PatternRewriter &rewriter) const override {
    QTensorType type = getTensorType(op->getResult(0));
    auto isConstant = [](Value value) {
      return value.getDefiningOp<ConstantOp>();
    };
    // A row plus a column would be larger than both.
    auto isAsLarge = [&](Value value) {
      return getTensorType(value).getNumElements() == type.getNumElements();
    };
    if (!llvm::all_of(op->getOperands(), isConstant) ||
        llvm::none_of(op->getOperands(), isAsLarge) || !isPointwise(op) ||
        !mayBecomeConstant(op))
      return failure();
    auto operands = llvm::map_to_vector<0>(op->getOperands(), [](Value value) {
      return value.getDefiningOp<ConstantOp>().evaluate({}, SymbolValues());
    });
    NDArray result = cast<EvaluableOpInterface>(*op).evaluate(
        llvm::to_vector_of<const NDArray *>(llvm::make_pointer_range(operands)),
        SymbolValues());
    rewriter.replaceOpWithNewOp<ConstantOp>(
        op, type, result.toAttr(type.getElementType()));
    return success();
  }
};
} // namespace

void qtensor::populateFoldPointwisePatterns(RewritePatternSet &patterns) {
  patterns.add<FoldPointwise>(patterns.getContext());
}
