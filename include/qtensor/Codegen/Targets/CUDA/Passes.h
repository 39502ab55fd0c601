//===- Passes.h - Passes for CUDA -------------------------------*- C++ -*-===//

#ifndef QTENSOR_CODEGEN_TARGETS_CUDA_PASSES_H
#define QTENSOR_CODEGEN_TARGETS_CUDA_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qtensor {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qtensor/Codegen/Targets/CUDA/Passes.h.inc"

} // namespace mlir::qtensor

#endif // QTENSOR_CODEGEN_TARGETS_CUDA_PASSES_H
