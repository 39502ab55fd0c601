//===- SelectInstructions.cpp - Cheaper GPU code for the same bits --------===//

#include "Words.h"
#include "qtensor/Codegen/Targets/CUDA/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_SELECTCUDAINSTRUCTIONSPASS
#include "qtensor/Codegen/Targets/CUDA/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// From 2^23 to 2^24 the low bits of a float count whole numbers. This is the
/// middle of that range.
constexpr float kMagic = 0x1.8p23F;
constexpr int64_t kMagicBits = 0x4B400000, kMagicReach = 1 << 22;

static bool fillsWordsWithBytes(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type && type.getElementType().isInteger(8) &&
         type.getNumElements() % kBytesPerWord == 0;
}

/// Returns the word of `bytes` that holds `lane`.
static Value getWord(ImplicitLocOpBuilder &b, Value bytes, int64_t lane) {
  int64_t count =
      cast<VectorType>(bytes.getType()).getNumElements() / kBytesPerWord;
  Value words = vector::BitCastOp::create(
      b, VectorType::get({count}, b.getI32Type()), bytes);
  return vector::ExtractOp::create(b, words, lane / kBytesPerWord);
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

/// Whether a sum of `value` and `kMagic` stays in that range.
static bool isSmallConstant(Value value) {
  APFloat constant(0.0F);
  return matchPattern(value, m_ConstantFloat(&constant)) &&
         std::abs(constant.convertToDouble()) < kMagicReach;
}

/// Returns `x` if `value` is `x` where `x predicate bound`, and else that
/// bound, which is a small constant.
static Value matchLimit(Value value, arith::CmpFPredicate predicate) {
  auto select = value.getDefiningOp<arith::SelectOp>();
  auto compare =
      select ? select.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  bool matches = compare && compare.getPredicate() == predicate &&
                 compare.getLhs() == select.getTrueValue() &&
                 compare.getRhs() == select.getFalseValue() &&
                 isSmallConstant(compare.getRhs());
  return matches ? compare.getLhs() : Value();
}

/// A GPU converts floats to integers at an eighth of the rate at which it adds.
/// Adding `kMagic` rounds a small float too, and leaves it in the low bits.
static LogicalResult roundByAdding(arith::FPToSIOp op,
                                   PatternRewriter &rewriter) {
  auto round = op.getIn().getDefiningOp<math::RoundEvenOp>();
  if (!round || !getElementTypeOrSelf(round).isF32() ||
      !getElementTypeOrSelf(op).isInteger(32))
    return failure();
  Value raised = matchLimit(round.getOperand(), arith::CmpFPredicate::OLT);
  Value x = raised ? matchLimit(raised, arith::CmpFPredicate::OGT) : Value();
  if (!x)
    return failure();

  // These send NaN to the bound as well, and the sign of a zero is lost anyway.
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto getBound = [](Value limited) {
    return limited.getDefiningOp<arith::SelectOp>().getFalseValue();
  };
  x = arith::MaxNumFOp::create(b, x, getBound(raised));
  x = arith::MinNumFOp::create(b, x, getBound(round.getOperand()));
  Value magic =
      createScalarOrSplatConstant(b, b.getLoc(), x.getType(), APFloat(kMagic));
  Value bits = arith::BitcastOp::create(b, op.getType(),
                                        arith::AddFOp::create(b, x, magic));
  rewriter.replaceOpWithNewOp<arith::SubIOp>(
      op, bits, arith::BitcastOp::create(b, op.getType(), magic));
  return success();
}

/// Whether `value` is a sum that `roundByAdding` has made.
static bool isRoundedByAdding(Value value) {
  auto sum = value.getDefiningOp<arith::AddFOp>();
  auto lowered = sum ? sum.getLhs().getDefiningOp<arith::MinNumFOp>() : nullptr;
  auto raised =
      lowered ? lowered.getLhs().getDefiningOp<arith::MaxNumFOp>() : nullptr;
  APFloat addend(0.0F);
  return raised && isSmallConstant(lowered.getRhs()) &&
         isSmallConstant(raised.getRhs()) &&
         matchPattern(sum.getRhs(), m_ConstantFloat(&addend)) &&
         addend.isExactlyValue(kMagic);
}

/// The way back, for a code that is a byte or has just been rounded. A
/// subtraction of floats then also does that of its zero point.
static LogicalResult convertBySubtracting(arith::SIToFPOp op,
                                          PatternRewriter &rewriter) {
  Value code = op.getIn();
  if (!getElementTypeOrSelf(op).isF32() ||
      !getElementTypeOrSelf(code).isInteger(32))
    return failure();
  int64_t offset = 0;
  while (Operation *step = code.getDefiningOp()) {
    APInt amount;
    auto narrow = isa<arith::ExtUIOp>(step)
                      ? step->getOperand(0).getDefiningOp<arith::TruncIOp>()
                      : nullptr;
    if (isa<arith::AddIOp, arith::SubIOp>(step) &&
        matchPattern(step->getOperand(1), m_ConstantInt(&amount))) {
      offset += amount.getSExtValue() * (isa<arith::AddIOp>(step) ? 1 : -1);
      code = step->getOperand(0);
    } else if (narrow && narrow.getIn().getType() == code.getType() &&
               bitEnumContainsAll(narrow.getOverflowFlags(),
                                  arith::IntegerOverflowFlags::nuw)) {
      code = narrow.getIn();
    } else {
      break;
    }
  }

  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto rounded = code.getDefiningOp<arith::BitcastOp>();
  auto widened = code.getDefiningOp<arith::ExtUIOp>();
  offset += rounded ? kMagicBits : 0;
  if (std::abs(offset) >= kMagicReach)
    return failure();
  Value shifted;
  if (rounded && isRoundedByAdding(rounded.getIn())) {
    shifted = rounded.getIn();
  } else if (widened && fillsWordsWithBytes(widened.getIn())) {
    SmallVector<Value> lanes;
    for (int64_t lane :
         llvm::seq(cast<VectorType>(code.getType()).getNumElements()))
      lanes.push_back(pickBytes(b, getWord(b, widened.getIn(), lane),
                                emitWord(b, kMagicBits),
                                0x7650 + lane % kBytesPerWord));
    shifted = arith::BitcastOp::create(
        b, op.getType(),
        vector::FromElementsOp::create(b, code.getType(), lanes));
  } else {
    return failure();
  }
  rewriter.replaceOpWithNewOp<arith::SubFOp>(
      op, shifted,
      createScalarOrSplatConstant(
          b, b.getLoc(), op.getType(),
          APFloat(kMagic - static_cast<float>(offset))));
  return success();
}

//===----------------------------------------------------------------------===//
// Bytes
//===----------------------------------------------------------------------===//

/// LLVM would narrow each code to 16 bits first, at a cost of its own.
static LogicalResult packBytes(arith::TruncIOp op, PatternRewriter &rewriter) {
  if (!fillsWordsWithBytes(op) ||
      !getElementTypeOrSelf(op.getIn()).isInteger(32) ||
      !llvm::all_of(op->getUsers(), llvm::IsaPred<vector::StoreOp>))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto packPair = [&](int64_t lane) {
    Value low = vector::ExtractOp::create(b, op.getIn(), lane);
    return pickBytes(b, low, vector::ExtractOp::create(b, op.getIn(), lane + 1),
                     0x0040);
  };
  SmallVector<Value> words;
  for (int64_t lane = 0; lane < cast<VectorType>(op.getType()).getNumElements();
       lane += kBytesPerWord) {
    Value low = packPair(lane);
    words.push_back(pickBytes(b, low, packPair(lane + 2), 0x5410));
  }
  rewriter.replaceOpWithNewOp<vector::BitCastOp>(
      op, op.getType(),
      vector::FromElementsOp::create(
          b, VectorType::get({std::ssize(words)}, b.getI32Type()), words));
  return success();
}

/// Returns the product that `value` is, if that is of bytes which fill words.
static arith::MulIOp matchByteProduct(Value value) {
  auto product = value.getDefiningOp<arith::MulIOp>();
  auto isByte = [](Value factor) {
    Operation *extend = factor.getDefiningOp();
    return isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(extend) &&
           fillsWordsWithBytes(extend->getOperand(0));
  };
  return product && getElementTypeOrSelf(value).isInteger(32) &&
                 llvm::all_of(product->getOperands(), isByte)
             ? product
             : nullptr;
}

static Value addByDots(ImplicitLocOpBuilder &b, arith::MulIOp product,
                       Value sums) {
  auto type = cast<VectorType>(sums.getType());
  auto read = [&](Value factor, int64_t lane) {
    return getWord(b, factor.getDefiningOp()->getOperand(0), lane);
  };
  auto toBytes = [&](Value word) -> Value {
    return LLVM::BitcastOp::create(
        b, VectorType::get({kBytesPerWord}, b.getI8Type()), word);
  };
  auto getSign = [](Value factor) {
    return factor.getDefiningOp<arith::ExtSIOp>()
               ? NVVM::DotAccumulateType::SIGNED
               : NVVM::DotAccumulateType::UNSIGNED;
  };
  SmallVector<Value> lanes;
  for (int64_t lane : llvm::seq(type.getNumElements())) {
    Value mask = emitWord(b, int64_t{0xFF} << (8 * (lane % kBytesPerWord)));
    Value left = toBytes(read(product.getLhs(), lane));
    Value right =
        toBytes(arith::AndIOp::create(b, read(product.getRhs(), lane), mask));
    lanes.push_back(NVVM::DotAccumulate4WayOp::create(
        b, b.getI32Type(), left, getSign(product.getLhs()), right,
        getSign(product.getRhs()), vector::ExtractOp::create(b, sums, lane)));
  }
  return vector::FromElementsOp::create(b, type, lanes);
}

/// A depthwise convolution multiplies bytes lane by lane. A dot of four bytes
/// does one such product, with no unpacking, if three of its weights are zero.
static LogicalResult multiplyBytesByDots(arith::AddIOp op,
                                         PatternRewriter &rewriter) {
  if (llvm::none_of(op->getOperands(), matchByteProduct))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value sums = createScalarOrSplatConstant(b, b.getLoc(), op.getType(), 0);
  for (Value term : op->getOperands())
    sums = matchByteProduct(term) ? sums : term;
  for (Value term : op->getOperands())
    if (arith::MulIOp product = matchByteProduct(term))
      sums = addByDots(b, product, sums);
  rewriter.replaceOp(op, sums);
  return success();
}

namespace {
struct SelectCUDAInstructions final
    : qtensor::impl::SelectCUDAInstructionsPassBase<SelectCUDAInstructions> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(roundByAdding)
        .add(convertBySubtracting)
        .add(packBytes)
        .add(multiplyBytesByDots);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
