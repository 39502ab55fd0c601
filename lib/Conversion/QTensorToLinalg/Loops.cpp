//===- Loops.cpp - Lower loops to scf -------------------------------------===//
//
// The condition is carried too, first, as a tensor of one byte. So everything
// that the loop computes stays on tensors, and only the test reads a scalar.
//
//===----------------------------------------------------------------------===//

#include "LinalgBuilder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Returns `operands`, of which the first is a condition, with a flag for that.
static SmallVector<Value> withFlag(LinalgBuilder &b, QTensorType conditionType,
                                   ValueRange operands) {
  SmallVector<Value> carried(operands);
  Value empty = tensor::EmptyOp::create(b, ArrayRef<int64_t>(), b.getI8Type());
  carried.front() = b.emitGeneric(
      operands.front(), b.getEmptyAffineMap(), empty, [&](ValueRange elements) {
        return arith::ExtUIOp::create(
            b, b.getI8Type(), b.emitIsNonzero(elements[0], conditionType));
      });
  return carried;
}

namespace {

struct LowerWhile final : OpConversionPattern<WhileOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(WhileOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    LinalgBuilder b(op, rewriter);
    SmallVector<Value> initial =
        withFlag(b, op.getCondition().getType(), adaptor.getOperands());
    TypeRange types = ValueRange(initial).getTypes();
    auto loop = scf::WhileOp::create(b, types, initial);

    Block *test =
        b.createBlock(&loop.getBefore(), {}, types,
                      SmallVector<Location>(types.size(), op.getLoc()));
    Value flag =
        tensor::ExtractOp::create(b, test->getArgument(0), ValueRange());
    scf::ConditionOp::create(b, arith::TruncIOp::create(b, b.getI1Type(), flag),
                             test->getArguments());

    TypeConverter::SignatureConversion arguments(op.getNumResults());
    arguments.addInputs(types.front());
    for (unsigned index : llvm::seq(op.getNumResults()))
      arguments.addInputs(index, types[index + 1]);
    rewriter.inlineRegionBefore(op.getRegion(), loop.getAfter(),
                                loop.getAfter().end());
    rewriter.applySignatureConversion(loop.getAfterBody(), arguments,
                                      getTypeConverter());
    rewriter.replaceOp(op, loop.getResults().drop_front());
    return success();
  }
};

struct LowerYield final : OpConversionPattern<YieldOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(YieldOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    LinalgBuilder b(op, rewriter);
    rewriter.replaceOpWithNewOp<scf::YieldOp>(
        op, withFlag(b, op.getCondition().getType(), adaptor.getOperands()));
    return success();
  }
};

} // namespace

void qtensor::populateLoopPatterns(const TypeConverter &converter,
                                   RewritePatternSet &patterns) {
  patterns.add<LowerWhile, LowerYield>(converter, patterns.getContext());
}
