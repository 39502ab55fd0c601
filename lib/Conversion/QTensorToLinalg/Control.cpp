//===- Control.cpp - Lower loops and checks -------------------------------===//
//
// A condition is carried too, first, as a tensor of one byte. So everything
// that a loop computes stays on tensors, and only the test reads a scalar.
//
//===----------------------------------------------------------------------===//

#include "LinalgBuilder.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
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

/// Stock bufferization wants a loop to yield the buffers that it was given.
/// This has the `next` tensors at `positions` written to the `carried` ones.
static void writeToCarried(LinalgBuilder &b, MutableArrayRef<Value> next,
                           ValueRange carried, ArrayRef<size_t> positions) {
  auto changed = llvm::filter_to_vector(positions, [&](size_t position) {
    return next[position] != carried[position];
  });
  // What no linalg op has computed may be a view of a tensor that is
  // overwritten.
  for (size_t position : changed)
    if (Value &tensor = next[position];
        !tensor.getDefiningOp<linalg::GenericOp>())
      tensor = bufferization::AllocTensorOp::create(
          b, cast<RankedTensorType>(tensor.getType()), ValueRange(), tensor);
  for (size_t position : changed)
    next[position] = bufferization::MaterializeInDestinationOp::create(
                         b, next[position], carried[position])
                         .getResult();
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
    Value isSet = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, flag,
                                        b.emitScalar(flag.getType(), 0));
    scf::ConditionOp::create(b, isSet, test->getArguments());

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
    SmallVector<Value> next =
        withFlag(b, op.getCondition().getType(), adaptor.getOperands());
    writeToCarried(b, next, op->getBlock()->getArguments(),
                   llvm::to_vector(llvm::seq(next.size())));
    rewriter.replaceOpWithNewOp<scf::YieldOp>(op, next);
    return success();
  }
};

/// Unlike a builtin tensor, a qtensor one has the same sizes in every round.
struct LowerYieldOfFor final : OpConversionPattern<scf::YieldOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(scf::YieldOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
    if (!loop)
      return failure();
    SmallVector<size_t> positions;
    for (auto [position, type] : llvm::enumerate(op.getOperandTypes()))
      if (isa<QTensorType>(type))
        positions.push_back(position);
    LinalgBuilder b(op, rewriter);
    SmallVector<Value> next(adaptor.getOperands());
    writeToCarried(b, next, loop.getRegionIterArgs(), positions);
    rewriter.replaceOpWithNewOp<scf::YieldOp>(op, next);
    return success();
  }
};

/// For a check whose flags its function cannot return.
struct LowerFailIf final : OpConversionPattern<FailIfOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(FailIfOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    LinalgBuilder b(op, rewriter);
    QTensorType type = op.getFlags().getType();
    Value holds = b.emitScalar(b.getI1Type(), 1);
    Value empty =
        tensor::EmptyOp::create(b, ArrayRef<int64_t>(), holds.getType());
    Value allClear = b.emitGeneric(
        adaptor.getFlags(), b.getMultiDimIdentityMap(type.getRank()),
        linalg::FillOp::create(b, holds, empty).getResult(0),
        [&](ValueRange elements) {
          Value isClear = arith::XOrIOp::create(
              b, b.emitIsNonzero(elements[0], type), holds);
          return arith::AndIOp::create(b, elements[1], isClear);
        });
    rewriter.replaceOpWithNewOp<cf::AssertOp>(
        op, tensor::ExtractOp::create(b, allClear, ValueRange()),
        op.getMessageAttr());
    return success();
  }
};

} // namespace

void qtensor::populateControlPatterns(const TypeConverter &converter,
                                      RewritePatternSet &patterns) {
  patterns.add<LowerFailIf, LowerWhile, LowerYield>(converter,
                                                    patterns.getContext());
  patterns.add<LowerYieldOfFor>(converter, patterns.getContext(),
                                /*benefit=*/2);
}
