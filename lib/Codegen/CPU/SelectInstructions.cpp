//===- SelectInstructions.cpp - Lower what differs among CPUs -------------===//

#include "qtensor/Codegen/Passes.h"
#include "qtensor/Codegen/Target.h"
#include "qtensor/Dialect/Exec/ExecOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_SELECTCPUINSTRUCTIONSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static VectorType getVectorType(Value vector) {
  return cast<VectorType>(vector.getType());
}

/// Returns `count` lanes of `vector`, `step` apart from `first` on. Any past
/// its end repeat the last.
static Value takeLanes(ImplicitLocOpBuilder &b, Value vector, int64_t first,
                       int64_t count, int64_t step = 1) {
  int64_t last = getVectorType(vector).getNumElements() - 1;
  SmallVector<int64_t> mask =
      llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) {
        return std::min(first + lane * step, last);
      });
  return vector::ShuffleOp::create(b, vector, vector, mask);
}

//===----------------------------------------------------------------------===//
// Dots
//===----------------------------------------------------------------------===//

static Value emitPortableDot(ImplicitLocOpBuilder &b, Value lhs, Value rhs,
                             Value sums) {
  VectorType factors = getVectorType(lhs);
  int64_t depth = 32 / factors.getElementTypeBitWidth();
  Type wide = factors.clone(b.getI32Type());
  Value left = depth == 4 ? arith::ExtUIOp::create(b, wide, lhs).getResult()
                          : arith::ExtSIOp::create(b, wide, lhs).getResult();
  Value products =
      arith::MulIOp::create(b, left, arith::ExtSIOp::create(b, wide, rhs));
  // LLVM knows a sum of even and odd lanes for what it is.
  for (int64_t count = factors.getNumElements() / 2; depth > 1;
       count /= 2, depth /= 2) {
    Value even = takeLanes(b, products, 0, count, 2);
    products =
        arith::AddIOp::create(b, even, takeLanes(b, products, 1, count, 2));
  }
  return arith::AddIOp::create(b, sums, products);
}

static Value callIntrinsic(ImplicitLocOpBuilder &b, StringRef name, Type type,
                           ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr(name), operands)
      .getResult(0);
}

/// Emits a dot that fills one register of `target`.
static Value emitNativeDot(ImplicitLocOpBuilder &b, Value lhs, Value rhs,
                           Value sums, bool pairsFit, const Target &target) {
  Type type = sums.getType();
  bool hasBytes = getVectorType(lhs).getElementType().isInteger(8);
  if (target.dotInstructions == DotInstructions::AVX512VNNI) {
    // These intrinsics take their factors as lanes of i32.
    Value left = vector::BitCastOp::create(b, type, lhs);
    Value right = vector::BitCastOp::create(b, type, rhs);
    return callIntrinsic(b,
                         hasBytes ? "llvm.x86.avx512.vpdpbusd.512"
                                  : "llvm.x86.avx512.vpdpwssd.512",
                         type, {sums, left, right});
  }
  if (target.dotInstructions != DotInstructions::AVX2 ||
      (hasBytes && !pairsFit))
    return emitPortableDot(b, lhs, rhs, sums);
  if (hasBytes) {
    // This adds adjacent products into words, which ones then add into lanes.
    Type words = VectorType::get({target.vectorBytes / 2}, b.getI16Type());
    lhs = callIntrinsic(b, "llvm.x86.avx2.pmadd.ub.sw", words, {lhs, rhs});
    rhs = createScalarOrSplatConstant(b, b.getLoc(), words, 1);
  }
  return arith::AddIOp::create(
      b, sums, callIntrinsic(b, "llvm.x86.avx2.pmadd.wd", type, {lhs, rhs}));
}

/// Halves a dot until each part fills one register.
static Value emitDot(ImplicitLocOpBuilder &b, Value lhs, Value rhs, Value sums,
                     bool pairsFit, const Target &target) {
  int64_t lanes = getVectorType(sums).getNumElements();
  int64_t nativeLanes = target.vectorBytes / 4;
  if (lanes == nativeLanes)
    return emitNativeDot(b, lhs, rhs, sums, pairsFit, target);
  if (lanes % (2 * nativeLanes) != 0)
    return emitPortableDot(b, lhs, rhs, sums);
  auto emitHalf = [&](int64_t half) {
    auto take = [&](Value vector) {
      int64_t count = getVectorType(vector).getNumElements() / 2;
      return takeLanes(b, vector, half * count, count);
    };
    std::array parts{take(lhs), take(rhs), take(sums)};
    return emitDot(b, parts[0], parts[1], parts[2], pairsFit, target);
  };
  Value low = emitHalf(0), high = emitHalf(1);
  return vector::ShuffleOp::create(b, low, high,
                                   llvm::to_vector(llvm::seq(lanes)));
}

namespace {
struct LowerDot final : OpRewritePattern<exec::DotOp> {
  LowerDot(MLIRContext *context, const Target &target)
      : OpRewritePattern(context), target(target) {}

  LogicalResult matchAndRewrite(exec::DotOp op,
                                PatternRewriter &rewriter) const override {
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, emitDot(b, op.getLhs(), op.getRhs(), op.getSums(),
                                   op.getPairsFit(), target));
    return success();
  }

  const Target &target;
};
} // namespace

//===----------------------------------------------------------------------===//
// Tables
//===----------------------------------------------------------------------===//

/// The bytes that one permute of two AVX-512 registers chooses from.
constexpr int64_t kPermutedBytes = 128;

/// Looks up one register of `positions`. Permutes of bytes would need VBMI, so
/// this fetches the 32 bits around each entry, and rotates that to the bottom.
static Value emitPermutes(ImplicitLocOpBuilder &b, Value table,
                          Value positions) {
  Type type = positions.getType();
  auto splat = [&](int64_t value) {
    return createScalarOrSplatConstant(b, b.getLoc(), type, value);
  };
  auto getRegister = [&](int64_t first) -> Value {
    return vector::BitCastOp::create(
        b, type, takeLanes(b, table, first, kPermutedBytes / 2));
  };
  Value words = arith::ShRUIOp::create(b, positions, splat(2)), found;
  for (int64_t first = 0; first < getVectorType(table).getNumElements();
       first += kPermutedBytes) {
    Value part = callIntrinsic(
        b, "llvm.x86.avx512.vpermi2var.d.512", type,
        {getRegister(first), words, getRegister(first + kPermutedBytes / 2)});
    Value isBelow = arith::CmpIOp::create(b, arith::CmpIPredicate::slt,
                                          positions, splat(first));
    found = found ? arith::SelectOp::create(b, isBelow, found, part) : part;
  }
  return LLVM::FshrOp::create(b, found, found,
                              arith::ShLIOp::create(b, positions, splat(3)));
}

namespace {
struct LowerLookup final : OpRewritePattern<exec::LookupOp> {
  LowerLookup(MLIRContext *context, const Target &target)
      : OpRewritePattern(context), target(target) {}

  LogicalResult matchAndRewrite(exec::LookupOp op,
                                PatternRewriter &rewriter) const override {
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    int64_t lanes = op.getType().getNumElements(),
            width = target.vectorBytes / 4;
    if (target.dotInstructions != DotInstructions::AVX512VNNI) {
      auto readLane = [&](int64_t lane) -> Value {
        Value position = arith::IndexCastUIOp::create(
            b, b.getIndexType(),
            vector::ExtractOp::create(b, op.getPositions(), lane));
        return vector::ExtractOp::create(b, op.getTable(), position);
      };
      rewriter.replaceOpWithNewOp<vector::FromElementsOp>(
          op, op.getType(), llvm::map_to_vector(llvm::seq(lanes), readLane));
      return success();
    }
    Value entries;
    for (int64_t first = 0; first < lanes; first += width) {
      Value part = emitPermutes(b, op.getTable(),
                                takeLanes(b, op.getPositions(), first, width));
      entries = entries ? vector::ShuffleOp::create(
                              b, entries, part,
                              llvm::to_vector(llvm::seq(first + width)))
                        : part;
    }
    rewriter.replaceOpWithNewOp<arith::TruncIOp>(
        op, op.getType(), takeLanes(b, entries, 0, lanes));
    return success();
  }

  const Target &target;
};
} // namespace

//===----------------------------------------------------------------------===//
// Rounding
//===----------------------------------------------------------------------===//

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

namespace {
struct SelectCPUInstructions final
    : qtensor::impl::SelectCPUInstructionsPassBase<SelectCPUInstructions> {
  using Base::Base;

  void runOnOperation() override {
    const Target *machine = Target::lookUp(target, getOperation().getLoc());
    if (!machine)
      return signalPassFailure();
    RewritePatternSet native(&getContext()), emulated(&getContext());
    native.add<LowerDot, LowerLookup>(&getContext(), *machine)
        .add(fuseRoundIntoConvert)
        .add(skipLosslessNarrowing);
    // Every CPU with a fused multiply-add can also round a vector.
    if (!machine->hasFeature("fma"))
      emulated.add(expandFma).add(expandRoundEven);
    if (failed(applyPatternsGreedily(getOperation(), std::move(native))) ||
        failed(applyPatternsGreedily(getOperation(), std::move(emulated))))
      signalPassFailure();
  }
};
} // namespace
