//===- Instructions.cpp - Patterns that select instructions ---------------===//

#include "Instructions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

Value qtensor::takeLanes(ImplicitLocOpBuilder &b, Value vector, int64_t first,
                         int64_t count, int64_t step) {
  int64_t last = getVectorType(vector).getNumElements() - 1;
  SmallVector<int64_t> mask =
      llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) {
        return std::min(first + lane * step, last);
      });
  return b.createOrFold<vector::ShuffleOp>(vector, vector, mask);
}

Value qtensor::mapParts(ImplicitLocOpBuilder &b, Value vector, int64_t width,
                        function_ref<Value(Value)> apply) {
  int64_t lanes = getVectorType(vector).getNumElements();
  Value joined = apply(takeLanes(b, vector, 0, width));
  for (int64_t first = width; first < lanes; first += width)
    joined = vector::ShuffleOp::create(
        b, joined, apply(takeLanes(b, vector, first, width)),
        llvm::to_vector(llvm::seq(first + width)));
  return takeLanes(b, joined, 0, lanes);
}

Value qtensor::callIntrinsic(ImplicitLocOpBuilder &b, StringRef name, Type type,
                             ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr(name), operands)
      .getResult(0);
}
