//===- Passes.h - Passes over the qtensor dialect ---------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_TRANSFORMS_PASSES_H
#define QTENSOR_DIALECT_QTENSOR_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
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

/// Does the work of `qtensor-recognize-quantizers`.
LogicalResult recognizeQuantizers(func::FuncOp function);

/// Whether `function` has any qtensor tensor. Passes leave others as they are.
bool hasQTensors(func::FuncOp function);

/// Checks that `function` is one block of qtensor ops, as all passes need.
LogicalResult verifyOnlyQTensorOps(func::FuncOp function);

/// Checks that, besides, no op uses names or dims.
LogicalResult verifyLabelsLowered(func::FuncOp function);

/// Checks that, besides, every tensor in `function` has had its eps inferred.
LogicalResult verifyEpsInferred(func::FuncOp function);

/// Sets the type of `function` from its arguments and what it returns.
void refreshSignature(func::FuncOp function);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_TRANSFORMS_PASSES_H
