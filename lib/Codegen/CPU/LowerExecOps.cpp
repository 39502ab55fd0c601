//===- LowerExecOps.cpp - Lower dots and lookups --------------------------===//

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

static Value emitPortable(ImplicitLocOpBuilder &b, exec::DotOp op,
                          ArrayRef<Value> operands) {
  Value lhs = operands[0], rhs = operands[1], sums = operands[2];
  bool isUnsigned = getElementTypeOrSelf(lhs).isInteger(8) && !op.getIsSigned();
  return arith::AddIOp::create(
      b, sums, emitPortableDot(b, lhs, rhs, getVectorType(sums), isUnsigned));
}

static Value emitPortable(ImplicitLocOpBuilder &b, exec::PairDotOp,
                          ArrayRef<Value> operands) {
  auto type = VectorType::get({getVectorType(operands[0]).getNumElements() / 2},
                              b.getI16Type());
  return emitPortableDot(b, operands[0], operands[1], type,
                         /*isUnsigned=*/true);
}

static Value emitExtracts(ImplicitLocOpBuilder &b, Value table,
                          Value positions) {
  auto readLane = [&](int64_t lane) -> Value {
    Value position = arith::IndexCastUIOp::create(
        b, b.getIndexType(), vector::ExtractOp::create(b, positions, lane));
    return vector::ExtractOp::create(b, table, position);
  };
  VectorType type = getVectorType(positions);
  return vector::FromElementsOp::create(
      b, type, llvm::map_to_vector(llvm::seq(type.getNumElements()), readLane));
}

namespace {
/// Halves a dot until each part fills one register.
template <typename OpTy>
struct LowerDot final : OpRewritePattern<OpTy> {
  LowerDot(MLIRContext *context, const CPUTarget &target)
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
    if (bytes == target.core.vectorBytes)
      if (Value own = target.selectDot(b, op, operands))
        return own;
    if (bytes % (2 * target.core.vectorBytes) != 0)
      return emitPortable(b, op, operands);
    auto emitHalf = [&](int64_t half) {
      return emit(b, op, llvm::map_to_vector(operands, [&](Value vector) {
                    int64_t count = getVectorType(vector).getNumElements() / 2;
                    return takeLanes(b, vector, half * count, count);
                  }));
    };
    return joinVectors(b, {emitHalf(0), emitHalf(1)});
  }

  const CPUTarget &target;
};

struct LowerLookup final : OpRewritePattern<exec::LookupOp> {
  LowerLookup(MLIRContext *context, const CPUTarget &target)
      : OpRewritePattern(context), target(target) {}

  LogicalResult matchAndRewrite(exec::LookupOp op,
                                PatternRewriter &rewriter) const override {
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    Value own = target.selectLookup(b, op.getTable(), op.getPositions());
    rewriter.replaceOp(
        op, own ? own : emitExtracts(b, op.getTable(), op.getPositions()));
    return success();
  }

  const CPUTarget &target;
};
} // namespace

void qtensor::populateExecPatterns(RewritePatternSet &patterns,
                                   const CPUTarget &target) {
  patterns.add<LowerDot<exec::DotOp>, LowerDot<exec::PairDotOp>, LowerLookup>(
      patterns.getContext(), target);
}
