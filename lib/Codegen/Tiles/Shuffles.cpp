//===- Shuffles.cpp - Cut, join and interleave vectors --------------------===//

#include "Shuffles.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

static int64_t countLanes(Value vector) {
  return getVectorType(vector).getNumElements();
}

Value qtensor::takeLanes(ImplicitLocOpBuilder &b, Value vector, int64_t first,
                         int64_t count, int64_t step) {
  SmallVector<int64_t> mask =
      llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) {
        return std::min(first + lane * step, countLanes(vector) - 1);
      });
  return b.createOrFold<vector::ShuffleOp>(vector, vector, mask);
}

Value qtensor::joinVectors(ImplicitLocOpBuilder &b, ArrayRef<Value> vectors) {
  if (vectors.size() == 1)
    return vectors.front();
  size_t half = llvm::bit_ceil(vectors.size()) / 2;
  Value low = joinVectors(b, vectors.take_front(half));
  Value high = joinVectors(b, vectors.drop_front(half));
  return vector::ShuffleOp::create(
      b, low, high,
      llvm::to_vector(llvm::seq(countLanes(low) + countLanes(high))));
}

Value qtensor::interleaveVectors(ImplicitLocOpBuilder &b,
                                 ArrayRef<Value> vectors) {
  assert(vectors.size() <= 4 && "each half holds two vectors");
  // LLVM knows this form, of one shuffle of two equal halves.
  auto joinPair = [&](size_t first) {
    size_t last = vectors.size() - 1;
    return joinVectors(b, {vectors[std::min(first, last)],
                           vectors[std::min(first + 1, last)]});
  };
  int64_t lanes = countLanes(vectors.front());
  SmallVector<int64_t> mask;
  for (int64_t lane : llvm::seq(lanes))
    for (int64_t index : llvm::seq(std::ssize(vectors)))
      mask.push_back(index * lanes + lane);
  Value low = joinPair(0);
  return vector::ShuffleOp::create(b, low, joinPair(2), mask);
}

Value qtensor::mapParts(ImplicitLocOpBuilder &b, Value vector, int64_t width,
                        function_ref<Value(Value)> apply) {
  SmallVector<Value> parts;
  for (int64_t first = 0; first < countLanes(vector); first += width)
    parts.push_back(apply(takeLanes(b, vector, first, width)));
  return takeLanes(b, joinVectors(b, parts), 0, countLanes(vector));
}
