//===- Version.h - What --version prints ------------------------*- C++ -*-===//

#ifndef QTENSOR_TOOLS_COMMON_VERSION_H
#define QTENSOR_TOOLS_COMMON_VERSION_H

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"

namespace mlir::qtensor {

/// Call it before the command line is parsed.
inline void registerVersionPrinter() {
  llvm::cl::SetVersionPrinter([](llvm::raw_ostream &os) {
    os << "qtensor " QTENSOR_VERSION " (MLIR " LLVM_VERSION_STRING ")\n";
  });
}

} // namespace mlir::qtensor

#endif // QTENSOR_TOOLS_COMMON_VERSION_H
