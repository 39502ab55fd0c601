//===- Driver.h - What qt-translate and qt-compile share --------*- C++ -*-===//

#ifndef QTENSOR_TOOLS_COMMON_DRIVER_H
#define QTENSOR_TOOLS_COMMON_DRIVER_H

#include "mlir/IR/MLIRContext.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <string>

namespace mlir::qtensor {

/// Applies `transform` to one file, prints the diagnostics, and writes the
/// result to another. A failure leaves that one as it was, and it is one if
/// the two are the same. Returns an exit code.
int transformFile(
    MLIRContext &context, StringRef inputPath, std::string outputPath,
    function_ref<FailureOr<std::string>(llvm::MemoryBufferRef)> transform);

} // namespace mlir::qtensor

#endif // QTENSOR_TOOLS_COMMON_DRIVER_H
