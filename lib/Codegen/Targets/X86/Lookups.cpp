//===- Lookups.cpp - Read tables in the registers of x86 ------------------===//

#include "Instructions.h"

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

Value x86::lookUpByShuffles(ImplicitLocOpBuilder &b, Value table,
                            Value positions) {
  return mapParts(b, positions, kRegisterBytes,
                  [&](Value part) { return emitShuffles(b, table, part); });
}

Value x86::lookUpByPermutes(ImplicitLocOpBuilder &b, Value table,
                            Value positions) {
  constexpr int64_t kPositionsPerRegister = 16;
  VectorType type = getVectorType(positions);
  Value wide = arith::ExtUIOp::create(b, type.clone(b.getI32Type()), positions);
  return arith::TruncIOp::create(
      b, type, mapParts(b, wide, kPositionsPerRegister, [&](Value part) {
        return emitPermutes(b, table, part);
      }));
}
