//===- Instructions.h - Patterns that select instructions -------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_INSTRUCTIONS_H
#define QTENSOR_LIB_CODEGEN_CPU_INSTRUCTIONS_H

#include "qtensor/Codegen/Target.h"

#include "mlir/IR/PatternMatch.h"

namespace mlir::qtensor {

void populateDotPatterns(RewritePatternSet &patterns, const Target &target);
void populateLookupPatterns(RewritePatternSet &patterns, const Target &target);

/// The patterns for rounding take turns, since each set would break up what an
/// earlier one matches.
void populateWideningPatterns(RewritePatternSet &patterns);
void populateNarrowingPatterns(RewritePatternSet &patterns,
                               const Target &target);
void populateConversionPatterns(RewritePatternSet &patterns,
                                const Target &target);
void populateEmulationPatterns(RewritePatternSet &patterns,
                               const Target &target);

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
