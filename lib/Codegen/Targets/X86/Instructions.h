//===- Instructions.h - Vector instructions of x86 --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_X86_INSTRUCTIONS_H
#define QTENSOR_LIB_CODEGEN_TARGETS_X86_INSTRUCTIONS_H

#include "../../CPU/Instructions.h"

namespace mlir::qtensor::x86 {

/// These lower a `qtexec.lookup`, with AVX2 and with AVX-512.
Value lookUpByShuffles(ImplicitLocOpBuilder &b, Value table, Value positions);
Value lookUpByPermutes(ImplicitLocOpBuilder &b, Value table, Value positions);

/// Does `CPUTarget::interleaveBytes` for whole registers of AVX-512.
Value interleaveByPermutes(ImplicitLocOpBuilder &b, ArrayRef<Value> vectors);

/// Narrows floats to codes with the saturating packs of AVX2 or AVX-512.
void populateNarrowingPatterns(RewritePatternSet &patterns,
                               int64_t vectorBytes);
/// Rounds and converts in one instruction.
void populateConversionPatterns(RewritePatternSet &patterns);

} // namespace mlir::qtensor::x86

#endif // QTENSOR_LIB_CODEGEN_TARGETS_X86_INSTRUCTIONS_H
