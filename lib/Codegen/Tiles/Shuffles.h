//===- Shuffles.h - Cut, join and interleave vectors ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_SHUFFLES_H
#define QTENSOR_LIB_CODEGEN_TILES_SHUFFLES_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::qtensor {

inline VectorType getVectorType(Value vector) {
  return cast<VectorType>(vector.getType());
}

/// Returns `count` lanes of `vector`, `step` apart from `first` on. Any past
/// its end repeat the last.
Value takeLanes(ImplicitLocOpBuilder &b, Value vector, int64_t first,
                int64_t count, int64_t step = 1);

/// Returns the lanes of all `vectors`, one vector after the other.
Value joinVectors(ImplicitLocOpBuilder &b, ArrayRef<Value> vectors);

/// Returns the first lanes of up to four `vectors`, then the second, and so on.
Value interleaveVectors(ImplicitLocOpBuilder &b, ArrayRef<Value> vectors);

/// Cuts `vector` into parts of `width` lanes, and joins what `apply` makes of
/// them, lane for lane.
Value mapParts(ImplicitLocOpBuilder &b, Value vector, int64_t width,
               function_ref<Value(Value)> apply);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_SHUFFLES_H
