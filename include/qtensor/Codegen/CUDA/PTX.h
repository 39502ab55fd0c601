//===- PTX.h - Compile CUDA kernels -----------------------------*- C++ -*-===//

#ifndef QTENSOR_CODEGEN_CUDA_PTX_H
#define QTENSOR_CODEGEN_CUDA_PTX_H

#include "qtensor/Codegen/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qtensor {

/// Returns the PTX of the LLVM functions in `module`. It needs no CUDA toolkit.
FailureOr<std::string> emitPTX(ModuleOp module, const Target &target);

} // namespace mlir::qtensor

#endif // QTENSOR_CODEGEN_CUDA_PTX_H
