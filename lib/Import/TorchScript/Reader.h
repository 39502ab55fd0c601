//===- Reader.h - Read TorchScript by partial evaluation --------*- C++ -*-===//

#ifndef QTENSOR_LIB_IMPORT_TORCHSCRIPT_READER_H
#define QTENSOR_LIB_IMPORT_TORCHSCRIPT_READER_H

#include "qtensor/Import/Importer.h"

#include <torch/csrc/jit/api/module.h>

namespace mlir::qtensor::aten {

/// Sends the ops of `module`'s forward method to `importer`, and returns its
/// result. `fileLoc` stands in wherever no line of the user's is known.
Argument readForward(const torch::jit::Module &module,
                     torch::jit::Stack arguments, Importer &importer,
                     Location fileLoc);

/// Returns the message of one of LibTorch's exceptions, with no backtrace.
std::string getMessage(const std::exception &exception);

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_TORCHSCRIPT_READER_H
