//===- SourceLines.h - Find the user's line in a stack ----------*- C++ -*-===//

#ifndef QTENSOR_LIB_IMPORT_TORCHSCRIPT_SOURCELINES_H
#define QTENSOR_LIB_IMPORT_TORCHSCRIPT_SOURCELINES_H

#include "mlir/IR/Location.h"

namespace mlir::qtensor {

/// Whether `file` is the user's, and neither PyTorch's, ours nor generated.
bool isUserFile(StringRef file);

/// Returns the innermost of the user's frames in the Python stack that the
/// tracer recorded, whose lines read `file(line): function`, or null.
FileLineColLoc findUserFrame(MLIRContext *context, StringRef stack);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_IMPORT_TORCHSCRIPT_SOURCELINES_H
