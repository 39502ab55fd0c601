//===- Interleaving.cpp - Interleave bytes with AVX-512 -------------------===//

#include "Instructions.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

constexpr int64_t kRegisterLanes = 16;

static Value castLanes(ImplicitLocOpBuilder &b, Value vector, Type element) {
  VectorType type = getVectorType(vector);
  int64_t count = type.getNumElements() * type.getElementTypeBitWidth() /
                  element.getIntOrFloatBitWidth();
  return vector::BitCastOp::create(b, VectorType::get({count}, element),
                                   vector);
}

/// Bytes move only within 128 bits. So a permute first brings four lanes of
/// each vector there, and a shuffle then transposes those.
static Value interleaveRegister(ImplicitLocOpBuilder &b, Value low, Value high,
                                int64_t firstFour, int64_t numVectors) {
  int64_t foursPerVector = getVectorType(low).getNumElements() / 2;
  SmallVector<int64_t> fourMask, byteMask;
  for (int64_t four : llvm::seq(kRegisterLanes / 4)) {
    for (int64_t outer : llvm::seq(4)) {
      fourMask.push_back(std::min(outer, numVectors - 1) * foursPerVector +
                         firstFour + four);
      for (int64_t inner : llvm::seq(4))
        byteMask.push_back(16 * four + 4 * inner + outer);
    }
  }
  Value fours = vector::ShuffleOp::create(b, low, high, fourMask);
  // LLVM would merge the two into one, for which it finds far longer code.
  fours = callIntrinsic(b, "llvm.arithmetic.fence", fours.getType(), fours);
  Value bytes = castLanes(b, fours, b.getI8Type());
  return vector::ShuffleOp::create(b, bytes, bytes, byteMask);
}

Value x86::interleaveByPermutes(ImplicitLocOpBuilder &b,
                                ArrayRef<Value> vectors) {
  int64_t lanes = getVectorType(vectors.front()).getNumElements();
  // Two vectors of this many lanes fill one source of a permute.
  int64_t width = std::min(lanes, 2 * kRegisterLanes);
  SmallVector<Value> registers;
  for (int64_t first = 0; first < lanes; first += width) {
    auto joinPair = [&](size_t index) {
      auto take = [&](size_t own) {
        return castLanes(b,
                         takeLanes(b,
                                   vectors[std::min(own, vectors.size() - 1)],
                                   first, width),
                         b.getF32Type());
      };
      Value even = take(index);
      return joinVectors(b, {even, take(index + 1)});
    };
    Value low = joinPair(0), high = joinPair(2);
    for (int64_t lane = 0; lane < width; lane += kRegisterLanes)
      registers.push_back(
          interleaveRegister(b, low, high, lane / 4, std::ssize(vectors)));
  }
  return joinVectors(b, registers);
}
