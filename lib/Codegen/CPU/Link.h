//===- Link.h - Link CPU kernels --------------------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_LINK_H
#define QTENSOR_LIB_CODEGEN_CPU_LINK_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir::qtensor {

/// Returns an ELF object as a shared library, which must need no other.
llvm::Expected<std::string> linkSharedLibrary(llvm::StringRef object);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_LINK_H
