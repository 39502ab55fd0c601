//===- Winograd.h - Emit a convolution by Winograd's method -----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_WINOGRAD_H
#define QTENSOR_LIB_CODEGEN_CPU_WINOGRAD_H

#include "../Tiles/KernelRewriter.h"
#include "Share.h"
#include "WinogradPlan.h"

namespace mlir::qtensor {

/// Emits one thread's share of `nest`, with its epilogue.
void emitWinograd(KernelRewriter &kernel, const LoopNest &nest,
                  const WinogradPlan &plan, Share share);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_WINOGRAD_H
