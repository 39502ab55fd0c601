//===- ElementTypeUtils.h - Element types as MLIR types ---------*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_ELEMENTTYPEUTILS_H
#define QTENSOR_SUPPORT_ELEMENTTYPEUTILS_H

#include "qtensor/Support/ElementTypes.h"

#include "mlir/IR/BuiltinTypes.h"

namespace mlir::qtensor {

/// Returns the row of `table` for `type`, or null. Signless means signed.
const qtelements::ElementType *findElementType(
    Type type,
    std::span<const qtelements::ElementType> table = qtelements::kAll);

Type getElementType(MLIRContext *context, const qtelements::ElementType &row);

/// Whether tensors and constants can have elements of `type`. A boolean is
/// stored as a byte.
inline bool isStorageType(Type type) {
  return findElementType(type) && !type.isInteger(1);
}

/// Returns the room of one element of `type` that is not packed with others.
inline int64_t getByteWidth(Type type) {
  return llvm::divideCeil(type.getIntOrFloatBitWidth(), 8);
}

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_ELEMENTTYPEUTILS_H
