//===- EmitLLVM.h - From the LLVM dialect to a file -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_EMITLLVM_H
#define QTENSOR_LIB_CODEGEN_EMITLLVM_H

#include "qtensor/Codegen/Target.h"

#include "llvm/IR/Function.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::qtensor {

/// Returns LLVM's back end for `target`, which must have been initialized. It
/// never fuses float ops.
std::unique_ptr<llvm::TargetMachine>
createMachine(const Target &target, ArrayRef<StringRef> features,
              std::optional<llvm::Reloc::Model> relocations);

/// Compiles the LLVM functions and globals in the one block of `module`.
/// `adjust` sees each function last before code generation.
FailureOr<std::string> emitFile(Operation *module, llvm::TargetMachine &machine,
                                llvm::CodeGenFileType fileType,
                                function_ref<void(llvm::Function &)> adjust);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_EMITLLVM_H
