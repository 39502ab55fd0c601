//===- NestEmitter.h - A loop nest, for one small core ----------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_MICRO_NESTEMITTER_H
#define QTENSOR_LIB_CODEGEN_TARGETS_MICRO_NESTEMITTER_H

#include "../../Tiles/KernelRewriter.h"
#include "MicroTarget.h"

namespace mlir::qtensor {

/// Emits loops over the tiles of `nest`, in the order of its own loops. With
/// `isBackward`, the outermost of those runs from its end.
void emitMicroNest(KernelRewriter &kernel, const LoopNest &nest,
                   const MicroTarget &target, bool isBackward);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_MICRO_NESTEMITTER_H
