//===- FileKinds.h - Files that are mistaken for models ---------*- C++ -*-===//

#ifndef QTENSOR_IMPORT_FILEKINDS_H
#define QTENSOR_IMPORT_FILEKINDS_H

#include "llvm/Support/MemoryBufferRef.h"

#include <optional>
#include <string>

namespace mlir::qtensor {

/// If `file` is of a well-known kind that no reader takes, says what it is, and
/// what to give instead. Its first few bytes are enough.
std::optional<std::string> explainForeignFile(llvm::MemoryBufferRef file);

} // namespace mlir::qtensor

#endif // QTENSOR_IMPORT_FILEKINDS_H
