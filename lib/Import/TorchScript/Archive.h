//===- Archive.h - Have LibTorch load an archive ----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_IMPORT_TORCHSCRIPT_ARCHIVE_H
#define QTENSOR_LIB_IMPORT_TORCHSCRIPT_ARCHIVE_H

#include "mlir/IR/Location.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <torch/csrc/jit/api/module.h>

namespace mlir::qtensor::aten {

/// Returns what `torch.jit.save` wrote, or emits an error at `loc`.
std::optional<torch::jit::Module> loadModule(llvm::MemoryBufferRef archive,
                                             Location loc);

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_TORCHSCRIPT_ARCHIVE_H
