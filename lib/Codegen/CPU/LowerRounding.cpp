//===- LowerRounding.cpp - Round and widen in plain arithmetic ------------===//

#include "Instructions.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

/// A fused epilogue narrows each code and widens it again, which LLVM would do
/// with packs and unpacks once it has lost sight of the flag.
static LogicalResult skipLosslessNarrowing(arith::ExtUIOp op,
                                           PatternRewriter &rewriter) {
  constexpr auto kFits = arith::IntegerOverflowFlags::nuw;
  auto narrow = op.getIn().getDefiningOp<arith::TruncIOp>();
  if (!narrow || !bitEnumContainsAll(narrow.getOverflowFlags(), kFits))
    return failure();
  Value wide = narrow.getIn();
  int64_t from = getByteWidth(getElementTypeOrSelf(wide));
  int64_t to = getByteWidth(getElementTypeOrSelf(op));
  if (from == to)
    rewriter.replaceOp(op, wide);
  else if (from < to)
    rewriter.replaceOpWithNewOp<arith::ExtUIOp>(op, op.getType(), wide);
  else
    rewriter.replaceOpWithNewOp<arith::TruncIOp>(op, op.getType(), wide, kFits);
  return success();
}

/// Adding and subtracting the first float that has no fraction rounds to even.
static LogicalResult expandRoundEven(math::RoundEvenOp op,
                                     PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value x = op.getOperand();
  auto type = cast<FloatType>(getElementTypeOrSelf(x));
  APFloat whole = scalbn(APFloat::getOne(type.getFloatSemantics()),
                         static_cast<int>(type.getFPMantissaWidth()) - 1,
                         APFloat::rmNearestTiesToEven);
  Value limit = createScalarOrSplatConstant(b, b.getLoc(), x.getType(), whole);
  Value magnitude = math::AbsFOp::create(b, x);
  Value rounded = arith::SubFOp::create(
      b, arith::AddFOp::create(b, magnitude, limit), limit);
  Value mayHaveFraction =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, magnitude, limit);
  rewriter.replaceOpWithNewOp<arith::SelectOp>(
      op, mayHaveFraction, math::CopySignOp::create(b, rounded, x), x);
  return success();
}

/// An f64 holds the product exactly. Rounding the sum to odd, in place of to
/// nearest, keeps the second rounding, to f32, from making a difference.
static LogicalResult expandFma(math::FmaOp op, PatternRewriter &rewriter) {
  auto type = dyn_cast<VectorType>(op.getType());
  if (!type || !type.getElementType().isF32())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Type wide = type.clone(b.getF64Type()), bitsType = type.clone(b.getI64Type());
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(arith::ExtFOp::create(b, wide, operand));
  auto minus = [&](Value x, Value y) -> Value {
    return arith::SubFOp::create(b, x, y);
  };
  auto integer = [&](int64_t value) {
    return createScalarOrSplatConstant(b, b.getLoc(), bitsType, value);
  };

  // Knuth's two-sum gives what the addition rounded away.
  Value product = arith::MulFOp::create(b, operands[0], operands[1]);
  Value sum = arith::AddFOp::create(b, product, operands[2]);
  Value addendPart = minus(sum, product);
  Value productError = minus(product, minus(sum, addendPart));
  Value error =
      arith::AddFOp::create(b, productError, minus(operands[2], addendPart));

  // To round to odd, round toward zero and then set the last bit.
  Value bits = arith::BitcastOp::create(b, bitsType, sum);
  Value signsDiffer = arith::ShRUIOp::create(
      b,
      arith::XOrIOp::create(b, bits,
                            arith::BitcastOp::create(b, bitsType, error)),
      integer(63));
  Value odd = arith::OrIOp::create(
      b, arith::SubIOp::create(b, bits, signsDiffer), integer(1));
  Value isInexact = arith::CmpFOp::create(
      b, arith::CmpFPredicate::ONE, error,
      createScalarOrSplatConstant(b, b.getLoc(), wide, APFloat(0.0)));
  Value result = arith::SelectOp::create(
      b, isInexact, arith::BitcastOp::create(b, wide, odd), sum);
  rewriter.replaceOpWithNewOp<arith::TruncFOp>(op, type, result);
  return success();
}

void qtensor::populateWideningPatterns(RewritePatternSet &patterns) {
  patterns.add(skipLosslessNarrowing);
}

void qtensor::populateEmulationPatterns(RewritePatternSet &patterns) {
  patterns.add(expandFma).add(expandRoundEven);
}
