//===- Instructions.h - Patterns that select instructions -------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_INSTRUCTIONS_H
#define QTENSOR_LIB_CODEGEN_CPU_INSTRUCTIONS_H

#include "../Tiles/Shuffles.h"
#include "CPUTarget.h"

namespace mlir::qtensor {

/// Lowers the vector ops of `qtexec`, in plain arithmetic wherever the target
/// has nothing better.
void populateExecPatterns(RewritePatternSet &patterns, const CPUTarget &target);
void populateSimplifyingPatterns(RewritePatternSet &patterns);
/// Spells out the float ops that the simplest CPUs lack.
void populateEmulationPatterns(RewritePatternSet &patterns);

Value callIntrinsic(ImplicitLocOpBuilder &b, StringRef name, Type type,
                    ValueRange operands);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_INSTRUCTIONS_H
