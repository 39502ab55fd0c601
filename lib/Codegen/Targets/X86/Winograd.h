//===- Winograd.h - Emit a convolution by Winograd's method -----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_X86_WINOGRAD_H
#define QTENSOR_LIB_CODEGEN_TARGETS_X86_WINOGRAD_H

#include "../../CPU/TileLoops.h"
#include "WinogradPlan.h"

namespace mlir::qtensor::x86 {

/// Emits one thread's share of a nest, with its epilogue.
void emitWinograd(const NestSite &site, const WinogradPlan &plan);

} // namespace mlir::qtensor::x86

#endif // QTENSOR_LIB_CODEGEN_TARGETS_X86_WINOGRAD_H
