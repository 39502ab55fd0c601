//===- Compiler.h - From a model to a .qtm file -----------------*- C++ -*-===//

#ifndef QTENSOR_COMPILER_COMPILER_H
#define QTENSOR_COMPILER_COMPILER_H

#include "qtensor/Compiler/Pipelines.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <string>
#include <vector>

namespace mlir::qtensor {

struct CompileOptions {
  /// A file for several targets runs the best that the machine has.
  std::vector<std::string> targets{"cpu"};
  FrontEndOptions frontEnd = {};
};

std::unique_ptr<MLIRContext> createContext();

/// Drops the mark that some editors put in front of UTF-8 text.
llvm::MemoryBufferRef skipByteOrderMark(llvm::MemoryBufferRef source);

/// Reads a model from MLIR text or bytecode, at any stage up to `Linalg`.
OwningOpRef<ModuleOp> parseModel(llvm::MemoryBufferRef source,
                                 MLIRContext &context);

/// Takes `module` on to `stage`. `Target` is for the best of the targets.
LogicalResult lowerTo(ModuleOp module, Stage stage,
                      const CompileOptions &options);

/// Returns the contents of a .qtm file. This uses `module` up.
FailureOr<std::string> compile(ModuleOp module, const CompileOptions &options);

/// Returns the assembly of the kernels, for the best of the targets.
FailureOr<std::string> compileToAssembly(ModuleOp module,
                                         const CompileOptions &options);

} // namespace mlir::qtensor

#endif // QTENSOR_COMPILER_COMPILER_H
