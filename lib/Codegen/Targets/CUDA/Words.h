//===- Words.h - Bytes in the registers of a GPU ----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_CUDA_WORDS_H
#define QTENSOR_LIB_CODEGEN_TARGETS_CUDA_WORDS_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::qtensor {

constexpr int64_t kBytesPerWord = 4;

inline Value emitWord(ImplicitLocOpBuilder &b, int64_t bits) {
  return b.create<arith::ConstantIntOp>(static_cast<int32_t>(bits),
                                        /*width=*/32);
}

/// Each hex digit of `choice` picks one of the eight bytes of two words.
inline Value pickBytes(ImplicitLocOpBuilder &b, Value low, Value high,
                       int64_t choice) {
  return LLVM::CallIntrinsicOp::create(
             b, b.getI32Type(), b.getStringAttr("llvm.nvvm.prmt"),
             ValueRange{low, high, emitWord(b, choice)})
      .getResult(0);
}

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_CUDA_WORDS_H
