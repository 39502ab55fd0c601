//===- LowerDots.cpp - Select the instructions for dots -------------------===//

#include "Instructions.h"
#include "qtensor/Dialect/Exec/ExecOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the sums of the products that lie in each lane of `type`.
static Value emitPortableDot(ImplicitLocOpBuilder &b, Value lhs, Value rhs,
                             VectorType type, bool isUnsigned) {
  VectorType factors = getVectorType(lhs);
  Type wide = factors.clone(type.getElementType());
  Value left = isUnsigned ? arith::ExtUIOp::create(b, wide, lhs).getResult()
                          : arith::ExtSIOp::create(b, wide, lhs).getResult();
  Value products =
      arith::MulIOp::create(b, left, arith::ExtSIOp::create(b, wide, rhs));
  // LLVM knows a sum of even and odd lanes for what it is.
  for (int64_t count = factors.getNumElements() / 2;
       count >= type.getNumElements(); count /= 2) {
    Value even = takeLanes(b, products, 0, count, 2);
    products =
        arith::AddIOp::create(b, even, takeLanes(b, products, 1, count, 2));
  }
  return products;
}

/// `operands` are those of a dot, and fill one register if `isNative`.
static Value emitPart(ImplicitLocOpBuilder &b, exec::DotOp op,
                      ArrayRef<Value> operands, bool isNative,
                      const Target &target) {
  Value lhs = operands[0], rhs = operands[1], sums = operands[2];
  VectorType type = getVectorType(sums);
  bool hasBytes = getVectorType(lhs).getElementType().isInteger(8);
  bool isSigned = hasBytes && op.getIsSigned();
  if (isNative && isSigned && target.dotInstructions == DotInstructions::NEON)
    return callIntrinsic(b, "llvm.aarch64.neon.sdot", type, {sums, lhs, rhs});
  if (isNative && !isSigned &&
      target.dotInstructions == DotInstructions::AVX512VNNI) {
    // These intrinsics take their factors as lanes of i32.
    Value left = vector::BitCastOp::create(b, type, lhs);
    Value right = vector::BitCastOp::create(b, type, rhs);
    return callIntrinsic(b,
                         hasBytes ? "llvm.x86.avx512.vpdpbusd.512"
                                  : "llvm.x86.avx512.vpdpwssd.512",
                         type, {sums, left, right});
  }
  Value products =
      isNative && target.dotInstructions == DotInstructions::AVX2 && !hasBytes
          ? callIntrinsic(b, "llvm.x86.avx2.pmadd.wd", type, {lhs, rhs})
          : emitPortableDot(b, lhs, rhs, type, hasBytes && !isSigned);
  return arith::AddIOp::create(b, sums, products);
}

static Value emitPart(ImplicitLocOpBuilder &b, exec::PairDotOp,
                      ArrayRef<Value> operands, bool isNative,
                      const Target &target) {
  auto type = VectorType::get({getVectorType(operands[0]).getNumElements() / 2},
                              b.getI16Type());
  if (isNative && target.dotInstructions == DotInstructions::AVX2)
    return callIntrinsic(b, "llvm.x86.avx2.pmadd.ub.sw", type, operands);
  return emitPortableDot(b, operands[0], operands[1], type,
                         /*isUnsigned=*/true);
}

namespace {
/// Halves a dot until each part fills one register.
template <typename OpTy>
struct LowerDot final : OpRewritePattern<OpTy> {
  LowerDot(MLIRContext *context, const Target &target)
      : OpRewritePattern<OpTy>(context), target(target) {}

  LogicalResult matchAndRewrite(OpTy op,
                                PatternRewriter &rewriter) const override {
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    rewriter.replaceOp(
        op, emit(b, op, llvm::to_vector_of<Value>(op->getOperands())));
    return success();
  }

  Value emit(ImplicitLocOpBuilder &b, OpTy op, ArrayRef<Value> operands) const {
    VectorType factors = getVectorType(operands.front());
    int64_t bytes =
        factors.getNumElements() * getByteWidth(factors.getElementType());
    if (bytes % (2 * target.vectorBytes) != 0)
      return emitPart(b, op, operands, bytes == target.vectorBytes, target);
    auto emitHalf = [&](int64_t half) {
      return emit(b, op, llvm::map_to_vector(operands, [&](Value vector) {
                    int64_t count = getVectorType(vector).getNumElements() / 2;
                    return takeLanes(b, vector, half * count, count);
                  }));
    };
    Value low = emitHalf(0), high = emitHalf(1);
    return vector::ShuffleOp::create(
        b, low, high,
        llvm::to_vector(llvm::seq(2 * getVectorType(low).getNumElements())));
  }

  const Target &target;
};
} // namespace

void qtensor::populateDotPatterns(RewritePatternSet &patterns,
                                  const Target &target) {
  patterns.add<LowerDot<exec::DotOp>, LowerDot<exec::PairDotOp>>(
      patterns.getContext(), target);
}
