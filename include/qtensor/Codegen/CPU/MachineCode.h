//===- MachineCode.h - Compile and link CPU kernels -------------*- C++ -*-===//

#ifndef QTENSOR_CODEGEN_CPU_MACHINECODE_H
#define QTENSOR_CODEGEN_CPU_MACHINECODE_H

#include "qtensor/Codegen/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qtensor {

/// Returns the assembly of the LLVM functions in `module`.
FailureOr<std::string> emitAssembly(ModuleOp module, const Target &target);

/// Returns those functions as a shared library that needs no other.
FailureOr<std::string> emitSharedLibrary(ModuleOp module, const Target &target);

} // namespace mlir::qtensor

#endif // QTENSOR_CODEGEN_CPU_MACHINECODE_H
