//===- LowerLookups.cpp - Read tables that are in registers ---------------===//

#include "Instructions.h"
#include "qtensor/Dialect/Exec/ExecOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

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

/// The bytes of an AVX2 register, and those that each of its halves shuffles.
constexpr int64_t kRegisterBytes = 32, kShuffledBytes = 16;

/// Looks up one register of `positions`. Their low four bits shuffle each part
/// of the table, and each further bit halves the candidates.
static Value emitShuffles(ImplicitLocOpBuilder &b, Value table,
                          Value positions) {
  Type type = positions.getType();
  auto splat = [&](Type vector, int64_t value) {
    return createScalarOrSplatConstant(b, b.getLoc(), vector, value);
  };
  int64_t size = getVectorType(table).getNumElements();
  auto shuffle = [&](int64_t first, Value indices) {
    Value part = takeLanes(b, table, first, kShuffledBytes);
    Value twice = vector::ShuffleOp::create(
        b, part, part, llvm::to_vector(llvm::seq(kRegisterBytes)));
    return callIntrinsic(b, "llvm.x86.avx2.pshuf.b", type, {twice, indices});
  };
  // A shuffle gives 0 where the top bit is set, so that bit needs no blend.
  constexpr int64_t kTopBit = 128;
  Value flipped = arith::XOrIOp::create(b, positions, splat(type, INT8_MIN));
  auto find = [&](auto &self, int64_t first, int64_t count) -> Value {
    if (count == kShuffledBytes) {
      Value found = shuffle(first, positions);
      if (first + kTopBit >= size)
        return found;
      return arith::OrIOp::create(b, found, shuffle(first + kTopBit, flipped));
    }
    Value low = self(self, first, count / 2);
    if (first + count / 2 >= size)
      return low;
    Value high = self(self, first + count / 2, count / 2);
    // No instruction shifts bytes, but words bring the same bits to the top.
    Type words = VectorType::get({kRegisterBytes / 2}, b.getI16Type());
    Value shifted =
        arith::ShLIOp::create(b, vector::BitCastOp::create(b, words, positions),
                              splat(words, llvm::Log2_64(2 * kTopBit / count)));
    Value isHigh = arith::CmpIOp::create(
        b, arith::CmpIPredicate::slt,
        vector::BitCastOp::create(b, type, shifted), splat(type, 0));
    return arith::SelectOp::create(b, isHigh, high, low);
  };
  return find(find, 0, kTopBit);
}

/// The bytes of a NEON register. One instruction reads four as a table.
constexpr int64_t kNEONBytes = 16;

/// Looks up one register of `positions`. A lane that lies outside one part of
/// the table keeps what it has.
static Value emitTableReads(ImplicitLocOpBuilder &b, Value table,
                            Value positions) {
  Type type = positions.getType();
  Value found = positions;
  for (int64_t first = 0; first < getVectorType(table).getNumElements();
       first += 4 * kNEONBytes) {
    SmallVector<Value> operands{found};
    for (int64_t part : llvm::seq(4))
      operands.push_back(
          takeLanes(b, table, first + part * kNEONBytes, kNEONBytes));
    operands.push_back(arith::SubIOp::create(
        b, positions,
        createScalarOrSplatConstant(b, b.getLoc(), type, APInt(8, first))));
    found = callIntrinsic(b, "llvm.aarch64.neon.tbx4", type, operands);
  }
  return found;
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

static Value emitLookup(ImplicitLocOpBuilder &b, exec::LookupOp op,
                        const Target &target) {
  Value table = op.getTable(), positions = op.getPositions();
  if (target.dotInstructions == DotInstructions::AVX2)
    return mapParts(b, positions, kRegisterBytes,
                    [&](Value part) { return emitShuffles(b, table, part); });
  if (target.dotInstructions == DotInstructions::NEON)
    return mapParts(b, positions, kNEONBytes,
                    [&](Value part) { return emitTableReads(b, table, part); });
  if (target.dotInstructions != DotInstructions::AVX512VNNI)
    return emitExtracts(b, table, positions);
  Value wide =
      arith::ExtUIOp::create(b, op.getType().clone(b.getI32Type()), positions);
  return arith::TruncIOp::create(
      b, op.getType(),
      mapParts(b, wide, target.vectorBytes / 4,
               [&](Value part) { return emitPermutes(b, table, part); }));
}

namespace {
struct LowerLookup final : OpRewritePattern<exec::LookupOp> {
  LowerLookup(MLIRContext *context, const Target &target)
      : OpRewritePattern(context), target(target) {}

  LogicalResult matchAndRewrite(exec::LookupOp op,
                                PatternRewriter &rewriter) const override {
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, emitLookup(b, op, target));
    return success();
  }

  const Target &target;
};
} // namespace

void qtensor::populateLookupPatterns(RewritePatternSet &patterns,
                                     const Target &target) {
  patterns.add<LowerLookup>(patterns.getContext(), target);
}
