//===- ReadModel.h - Read PyTorch's files -----------------------*- C++ -*-===//
//
// Each reader needs a PyTorch of its own kind, and so is another program, which
// writes bytecode. The tools themselves start without any PyTorch.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_TOOLS_COMMON_READMODEL_H
#define QTENSOR_TOOLS_COMMON_READMODEL_H

#include "InputOptions.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace mlir::qtensor {

/// The status of a reader that has refused its file, and printed why.
constexpr int kReaderHasExplained = 3;

/// Imports a .pt2 file, or else TorchScript. Returns null after an error.
OwningOpRef<ModuleOp> readPyTorchFile(llvm::MemoryBufferRef file,
                                      const InputOptions &inputs, bool strict,
                                      MLIRContext &context);

} // namespace mlir::qtensor

#endif // QTENSOR_TOOLS_COMMON_READMODEL_H
