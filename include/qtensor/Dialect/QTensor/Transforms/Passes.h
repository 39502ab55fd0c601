//===- Passes.h - Passes over the qtensor dialect ---------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_TRANSFORMS_PASSES_H
#define QTENSOR_DIALECT_QTENSOR_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qtensor {

/// The arithmetic that takes sums to the codes of the next quantizer.
enum class Requantize : uint8_t { Float, Integer };

/// Returns the spellings of `Requantize`, for a command-line option.
inline llvm::cl::ValuesClass getRequantizeValues() {
  return llvm::cl::values(
      clEnumValN(Requantize::Float, "float", "A fused multiply-add"),
      clEnumValN(Requantize::Integer, "integer", "Multiply, add and shift"));
}

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_TRANSFORMS_PASSES_H
