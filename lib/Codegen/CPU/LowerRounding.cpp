//===- LowerRounding.cpp - Round, narrow and widen vectors ----------------===//

#include "Instructions.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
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

namespace {
/// `x > bound ? x : bound`, or the same with another comparison.
struct Limit {
  Value x;
  Value bound;
  int64_t wholeBound;

  static std::optional<Limit> match(Value result,
                                    arith::CmpFPredicate predicate);
};
} // namespace

std::optional<Limit> Limit::match(Value result,
                                  arith::CmpFPredicate predicate) {
  auto select = result.getDefiningOp<arith::SelectOp>();
  auto test =
      select ? select.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  APFloat bound(0.0F);
  if (!test || test.getPredicate() != predicate ||
      test.getLhs() != select.getTrueValue() ||
      test.getRhs() != select.getFalseValue() ||
      !matchPattern(test.getRhs(), m_ConstantFloat(&bound)) ||
      !bound.isInteger() || std::abs(bound.convertToDouble()) > INT16_MAX)
    return std::nullopt;
  return Limit{test.getLhs(), test.getRhs(),
               static_cast<int64_t>(bound.convertToDouble())};
}

/// Rounds `reals`, adds `offset`, and saturates to unsigned bytes.
static Value emitSaturatingPacks(ImplicitLocOpBuilder &b, Value reals,
                                 int64_t offset) {
  constexpr int64_t kLanes = 8;
  auto counts = VectorType::get({kLanes}, b.getI32Type());
  auto words = VectorType::get({2 * kLanes}, b.getI16Type());
  auto bytes = VectorType::get({4 * kLanes}, b.getI8Type());
  int64_t remaining = getVectorType(reals).getNumElements();
  return mapParts(b, reals, 4 * kLanes, [&](Value part) -> Value {
    // A register that has no lanes of its own repeats the one before.
    std::array<Value, 4> rounded;
    for (int64_t index : llvm::seq(4))
      rounded[index] =
          index * kLanes >= remaining
              ? rounded[index - 1]
              : callIntrinsic(b, "llvm.x86.avx.cvt.ps2dq.256", counts,
                              takeLanes(b, part, index * kLanes, kLanes));
    auto packWords = [&](Value low, Value high) {
      return callIntrinsic(
          b, "llvm.sadd.sat", words,
          {callIntrinsic(b, "llvm.x86.avx2.packssdw", words, {low, high}),
           createScalarOrSplatConstant(b, b.getLoc(), words, offset)});
    };
    Value low = packWords(rounded[0], rounded[1]);
    Value high =
        remaining > 2 * kLanes ? packWords(rounded[2], rounded[3]) : low;
    remaining -= 4 * kLanes;
    // Packs keep to each half of a register. One permute makes up for both.
    Value mixed = vector::BitCastOp::create(
        b, counts,
        callIntrinsic(b, "llvm.x86.avx2.packuswb", bytes, {low, high}));
    return vector::BitCastOp::create(
        b, bytes,
        vector::ShuffleOp::create(b, mixed, mixed,
                                  ArrayRef<int64_t>{0, 4, 1, 5, 2, 6, 3, 7}));
  });
}

/// Quantizing to a byte clamps, rounds, adds a zero point and narrows. AVX2
/// narrows with saturation, which can stand in for the lower limit: NaN and
/// whatever is too low for 32 bits convert to the least integer.
static LogicalResult narrowBySaturating(arith::TruncIOp op,
                                        PatternRewriter &rewriter) {
  auto type = dyn_cast<VectorType>(op.getType());
  if (!type || !type.getElementType().isInteger(8))
    return failure();
  Value count = op.getIn();
  APInt zeroPoint(32, 0);
  if (auto add = count.getDefiningOp<arith::AddIOp>();
      add && matchPattern(add.getRhs(), m_ConstantInt(&zeroPoint)))
    count = add.getLhs();
  auto convert = count.getDefiningOp<arith::FPToSIOp>();
  auto round =
      convert ? convert.getIn().getDefiningOp<math::RoundEvenOp>() : nullptr;
  if (!round || !getElementTypeOrSelf(round).isF32() ||
      !getElementTypeOrSelf(count).isInteger(32))
    return failure();
  auto upper = Limit::match(round.getOperand(), arith::CmpFPredicate::OLT);
  auto lower =
      upper ? Limit::match(upper->x, arith::CmpFPredicate::OGT) : std::nullopt;
  int64_t offset = zeroPoint.getSExtValue();
  if (!lower || lower->wholeBound > upper->wholeBound ||
      lower->wholeBound + offset < 0 || upper->wholeBound + offset > UINT8_MAX)
    return failure();

  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value isAbove = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, lower->x,
                                        upper->bound);
  Value limited = arith::SelectOp::create(b, isAbove, upper->bound, lower->x);
  Value codes = emitSaturatingPacks(b, limited, offset);
  if (int64_t least = lower->wholeBound + offset; least != 0)
    codes = arith::MaxUIOp::create(
        b, codes,
        createScalarOrSplatConstant(b, b.getLoc(), type, APInt(8, least)));
  rewriter.replaceOp(op, codes);
  return success();
}

/// One instruction rounds and converts, in the mode that the runtime sets.
static LogicalResult fuseRoundIntoConvert(arith::FPToSIOp op,
                                          PatternRewriter &rewriter) {
  auto round = op.getIn().getDefiningOp<math::RoundEvenOp>();
  if (!round || getElementTypeOrSelf(op).getIntOrFloatBitWidth() < 32)
    return failure();
  rewriter.replaceOpWithNewOp<LLVM::LrintOp>(op, op.getType(),
                                             round.getOperand());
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
/// keeps the sign, even of a zero. Upstream's expansions go through integers,
/// or need one another.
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

void qtensor::populateWideningPatterns(RewritePatternSet &patterns) {
  patterns.add(skipLosslessNarrowing);
}

void qtensor::populateNarrowingPatterns(RewritePatternSet &patterns,
                                        const Target &target) {
  if (target.dotInstructions == DotInstructions::AVX2)
    patterns.add(narrowBySaturating);
}

void qtensor::populateConversionPatterns(RewritePatternSet &patterns,
                                         const Target &target) {
  // LLVM finds Arm's instruction by itself.
  if (!target.isArm())
    patterns.add(fuseRoundIntoConvert);
}

void qtensor::populateEmulationPatterns(RewritePatternSet &patterns,
                                        const Target &target) {
  // Every CPU with a fused multiply-add can also round a vector.
  if (!target.hasFeature("fma") && !target.isArm())
    patterns.add(expandFma)
        .add(expandRoundEven)
        .add(expandRounding<math::CeilOp>)
        .add(expandRounding<math::FloorOp>)
        .add(expandRounding<math::RoundOp>)
        .add(expandRounding<math::TruncOp>);
}
