//===- EmitLLVM.h - From the LLVM dialect to a file -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_EMITLLVM_H
#define QTENSOR_LIB_CODEGEN_EMITLLVM_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Function.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::qtensor {

/// Returns the options of a target machine that never fuses float ops.
llvm::TargetOptions getExactTargetOptions();

/// Compiles the LLVM functions and globals in `module`. `adjust` sees each
/// function last before code generation.
FailureOr<std::string> emitFile(ModuleOp module, llvm::TargetMachine &machine,
                                llvm::CodeGenFileType fileType,
                                function_ref<void(llvm::Function &)> adjust);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_EMITLLVM_H
