//===- LowerRounding.cpp - Simplify and expand float ops ------------------===//

#include "Instructions.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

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

/// A maximum that orders zeros and passes NaN on takes several instructions. Of
/// `x` and its negative, it only clears the sign.
static LogicalResult recognizeMagnitude(arith::MaximumFOp op,
                                        PatternRewriter &rewriter) {
  auto negative = op.getRhs().getDefiningOp<arith::MulFOp>();
  APFloat factor(0.0F);
  if (!negative || negative.getLhs() != op.getLhs() ||
      !matchPattern(negative.getRhs(), m_ConstantFloat(&factor)) ||
      !factor.isExactlyValue(-1))
    return failure();
  rewriter.replaceOpWithNewOp<math::AbsFOp>(op, op.getLhs());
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

/// The other ways to round differ from rounding to even by one at most. Each
/// keeps the sign, even of a zero. Upstream expands neither floor nor trunc.
template <typename OpTy>
static LogicalResult expandRounding(OpTy op, PatternRewriter &rewriter) {
  using Predicate = arith::CmpFPredicate;
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value x = op.getOperand();
  auto constant = [&](double value) {
    return createScalarOrSplatConstant(
        b, b.getLoc(), x.getType(),
        b.getFloatAttr(getElementTypeOrSelf(x), value).getValue());
  };
  constexpr bool kIsSymmetric =
      llvm::is_one_of<OpTy, math::TruncOp, math::RoundOp>::value;
  Value exact = kIsSymmetric ? math::AbsFOp::create(b, x) : x;
  Value even = math::RoundEvenOp::create(b, exact);
  Value shortfall = arith::SubFOp::create(b, exact, even);
  auto stepIf = [&](Predicate predicate, double limit, double step) -> Value {
    return arith::SelectOp::create(
        b, arith::CmpFOp::create(b, predicate, shortfall, constant(limit)),
        arith::AddFOp::create(b, even, constant(step)), even);
  };
  Value whole = isa<math::CeilOp>(op)    ? stepIf(Predicate::OGT, 0, 1)
                : isa<math::RoundOp>(op) ? stepIf(Predicate::OEQ, 0.5, 1)
                                         : stepIf(Predicate::OLT, 0, -1);
  rewriter.replaceOpWithNewOp<math::CopySignOp>(op, whole, x);
  return success();
}

/// An f64 holds the product exactly. Rounding the sum to odd, in place of to
/// nearest, keeps the second rounding, to f32, from making a difference.
static LogicalResult expandFma(math::FmaOp op, PatternRewriter &rewriter) {
  Type type = op.getType();
  if (!getElementTypeOrSelf(type).isF32())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto withElement = [&](Type element) -> Type {
    auto vector = dyn_cast<VectorType>(type);
    return vector ? vector.clone(element) : element;
  };
  Type wide = withElement(b.getF64Type());
  Type bitsType = withElement(b.getI64Type());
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

void qtensor::populateSimplifyingPatterns(RewritePatternSet &patterns) {
  patterns.add(skipLosslessNarrowing).add(recognizeMagnitude);
}

void qtensor::populateEmulationPatterns(RewritePatternSet &patterns) {
  patterns.add(expandFma)
      .add(expandRoundEven)
      .add(expandRounding<math::CeilOp>)
      .add(expandRounding<math::FloorOp>)
      .add(expandRounding<math::RoundOp>)
      .add(expandRounding<math::TruncOp>);
}
