//===- Instructions.h - Patterns that select instructions -------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_INSTRUCTIONS_H
#define QTENSOR_LIB_CODEGEN_CPU_INSTRUCTIONS_H

#include "CPUTarget.h"

namespace mlir::qtensor {

/// Lowers the vector ops of `qtexec`, in plain arithmetic wherever the target
/// has nothing better.
void populateExecPatterns(RewritePatternSet &patterns, const CPUTarget &target);
void populateSimplifyingPatterns(RewritePatternSet &patterns);
/// Spells out the float ops that the simplest CPUs lack.
void populateEmulationPatterns(RewritePatternSet &patterns);

inline VectorType getVectorType(Value vector) {
  return cast<VectorType>(vector.getType());
}

/// Returns `count` lanes of `vector`, `step` apart from `first` on. Any past
/// its end repeat the last.
Value takeLanes(ImplicitLocOpBuilder &b, Value vector, int64_t first,
                int64_t count, int64_t step = 1);

/// Cuts `vector` into parts of `width` lanes, and joins what `apply` makes of
/// them, lane for lane.
Value mapParts(ImplicitLocOpBuilder &b, Value vector, int64_t width,
               function_ref<Value(Value)> apply);

Value callIntrinsic(ImplicitLocOpBuilder &b, StringRef name, Type type,
                    ValueRange operands);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_INSTRUCTIONS_H
