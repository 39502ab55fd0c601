//===- TorchScript.h - Import a TorchScript model ---------------*- C++ -*-===//

#ifndef QTENSOR_IMPORT_TORCHSCRIPT_H
#define QTENSOR_IMPORT_TORCHSCRIPT_H

#include "qtensor/Import/Decomposer.h"
#include "qtensor/Import/Signature.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace mlir::qtensor {

/// Imports the archive that `torch.jit.save` wrote for a traced or scripted
/// module. Returns null after reporting every problem found. `strict` is as for
/// `aten::Importer`.
OwningOpRef<ModuleOp> importTorchScript(llvm::MemoryBufferRef archive,
                                        const Signature &signature,
                                        MLIRContext &context,
                                        bool strict = false,
                                        aten::Decomposer decomposer = {});

/// Declares the ops that PyTorch defines in Python, and that scripted reference
/// models name. A process that has Python must import them from there instead.
void declarePythonOps();

} // namespace mlir::qtensor

#endif // QTENSOR_IMPORT_TORCHSCRIPT_H
