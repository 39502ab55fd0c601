//===- Rounding.cpp - Round and narrow vectors on x86 ---------------------===//

#include "Instructions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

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

namespace {
/// Quantizing clamps, rounds, adds a zero point and narrows. Packs narrow
/// several registers at once, and their saturation can stand in for the lower
/// limit: NaN and whatever is too low for 32 bits convert to the least integer.
class NarrowByPacks final : public OpRewritePattern<arith::TruncIOp> {
public:
  NarrowByPacks(MLIRContext *context, int64_t vectorBytes)
      : OpRewritePattern(context), lanes(vectorBytes / 4) {}

  LogicalResult matchAndRewrite(arith::TruncIOp op,
                                PatternRewriter &rewriter) const override;

private:
  bool hasAVX512() const { return lanes == 16; }
  Value convert(ImplicitLocOpBuilder &b, Value reals) const;
  Value pack(ImplicitLocOpBuilder &b, Value low, Value high) const;
  Value putInOrder(ImplicitLocOpBuilder &b, Value packed) const;
  Value emitCodes(ImplicitLocOpBuilder &b, Value reals, int64_t offset,
                  int64_t codeBytes) const;

  /// The floats in a register.
  int64_t lanes;
};
} // namespace

Value NarrowByPacks::convert(ImplicitLocOpBuilder &b, Value reals) const {
  auto type = VectorType::get({lanes}, b.getI32Type());
  if (!hasAVX512())
    return callIntrinsic(b, "llvm.x86.avx.cvt.ps2dq.256", type, reals);
  constexpr int64_t kAllLanes = -1, kCurrentRounding = 4;
  auto constant = [&](Type own, int64_t value) {
    return createScalarOrSplatConstant(b, b.getLoc(), own, value);
  };
  return callIntrinsic(b, "llvm.x86.avx512.mask.cvtps2dq.512", type,
                       {reals, constant(type, 0),
                        constant(b.getI16Type(), kAllLanes),
                        constant(b.getI32Type(), kCurrentRounding)});
}

/// Saturates 32-bit integers to signed words, or those to unsigned bytes.
Value NarrowByPacks::pack(ImplicitLocOpBuilder &b, Value low,
                          Value high) const {
  VectorType wide = getVectorType(low);
  unsigned bits = wide.getElementTypeBitWidth() / 2;
  std::string name = llvm::formatv(hasAVX512() ? "llvm.x86.avx512.{0}.512"
                                               : "llvm.x86.avx2.{0}",
                                   bits == 16 ? "packssdw" : "packuswb");
  return callIntrinsic(
      b, name,
      VectorType::get({2 * wide.getNumElements()}, b.getIntegerType(bits)),
      {low, high});
}

/// Packs keep to each 128 bits of a register, so fours of codes from all their
/// sources take turns. One permute makes up for that.
Value NarrowByPacks::putInOrder(ImplicitLocOpBuilder &b, Value packed) const {
  VectorType type = getVectorType(packed);
  int64_t numSources = type.getNumElements() / lanes;
  SmallVector<int64_t> mask;
  for (int64_t source : llvm::seq(numSources))
    for (int64_t four : llvm::seq(lanes / 4))
      mask.push_back(four * numSources + source);
  Value fours = vector::BitCastOp::create(
      b,
      VectorType::get({std::ssize(mask)},
                      b.getIntegerType(4 * type.getElementTypeBitWidth())),
      packed);
  return vector::BitCastOp::create(
      b, type, vector::ShuffleOp::create(b, fours, fours, mask));
}

/// Rounds `reals`, adds `offset`, and saturates to bytes or words.
Value NarrowByPacks::emitCodes(ImplicitLocOpBuilder &b, Value reals,
                               int64_t offset, int64_t codeBytes) const {
  int64_t remaining = getVectorType(reals).getNumElements();
  return mapParts(b, reals, 4 / codeBytes * lanes, [&](Value part) {
    // A register that has no lanes of its own repeats the one before.
    auto emitWords = [&](int64_t first) {
      Value low = convert(b, takeLanes(b, part, first, lanes));
      Value high = remaining > lanes
                       ? convert(b, takeLanes(b, part, first + lanes, lanes))
                       : low;
      remaining -= 2 * lanes;
      Value words = pack(b, low, high);
      return callIntrinsic(
          b, "llvm.sadd.sat", words.getType(),
          {words, createScalarOrSplatConstant(b, b.getLoc(), words.getType(),
                                              offset)});
    };
    Value codes = emitWords(0);
    if (codeBytes == 1)
      codes = pack(b, codes, remaining > 0 ? emitWords(2 * lanes) : codes);
    return putInOrder(b, codes);
  });
}

LogicalResult NarrowByPacks::matchAndRewrite(arith::TruncIOp op,
                                             PatternRewriter &rewriter) const {
  auto type = dyn_cast<VectorType>(op.getType());
  // AVX-512 narrows a single register as quickly by itself.
  if (!type || (hasAVX512() && type.getNumElements() <= lanes))
    return failure();
  Value count = op.getIn();
  APInt zeroPoint(32, 0);
  if (auto add = count.getDefiningOp<arith::AddIOp>();
      add && matchPattern(add.getRhs(), m_ConstantInt(&zeroPoint)))
    count = add.getLhs();
  auto conversion = count.getDefiningOp<arith::FPToSIOp>();
  auto round = conversion
                   ? conversion.getIn().getDefiningOp<math::RoundEvenOp>()
                   : nullptr;
  if (!round || !getElementTypeOrSelf(round).isF32() ||
      !getElementTypeOrSelf(count).isInteger(32))
    return failure();
  auto upper = Limit::match(round.getOperand(), arith::CmpFPredicate::OLT);
  auto lower =
      upper ? Limit::match(upper->x, arith::CmpFPredicate::OGT) : std::nullopt;
  if (!lower || lower->wholeBound > upper->wholeBound)
    return failure();
  int64_t offset = zeroPoint.getSExtValue(), least = lower->wholeBound + offset;
  bool hasBytes = type.getElementType().isInteger(8);
  if (hasBytes ? least < 0 || upper->wholeBound + offset > UINT8_MAX
               : offset != 0 || !type.getElementType().isInteger(16))
    return failure();

  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value isAbove = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, lower->x,
                                        upper->bound);
  Value limited = arith::SelectOp::create(b, isAbove, upper->bound, lower->x);
  Value codes = emitCodes(b, limited, offset, hasBytes ? 1 : 2);
  Value limit = createScalarOrSplatConstant(
      b, b.getLoc(), type,
      APInt(type.getElementTypeBitWidth(), least, /*isSigned=*/!hasBytes));
  rewriter.replaceOp(op, hasBytes
                             ? b.createOrFold<arith::MaxUIOp>(codes, limit)
                             : b.createOrFold<arith::MaxSIOp>(codes, limit));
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

void x86::populateNarrowingPatterns(RewritePatternSet &patterns,
                                    int64_t vectorBytes) {
  patterns.add<NarrowByPacks>(patterns.getContext(), vectorBytes);
}

void x86::populateConversionPatterns(RewritePatternSet &patterns) {
  patterns.add(fuseRoundIntoConvert);
}
