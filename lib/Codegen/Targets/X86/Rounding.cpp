//===- Rounding.cpp - Round and narrow vectors on x86 ---------------------===//

#include "Instructions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::qtensor;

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

void x86::populateNarrowingPatterns(RewritePatternSet &patterns) {
  patterns.add(narrowBySaturating);
}

void x86::populateConversionPatterns(RewritePatternSet &patterns) {
  patterns.add(fuseRoundIntoConvert);
}
