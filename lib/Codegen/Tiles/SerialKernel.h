//===- SerialKernel.h - A serial loop, on buffers ---------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_SERIALKERNEL_H
#define QTENSOR_LIB_CODEGEN_TILES_SERIALKERNEL_H

#include "KernelRewriter.h"

namespace mlir::qtensor {

/// Emits a loop over the share of `count` items that one thread takes.
using ItemLoop =
    function_ref<void(Size count, function_ref<void(Value item)> body)>;

/// Emits the serial loop of `kernel` with loads and stores. Each round of its
/// independent loops is an item.
void emitSerialKernel(KernelRewriter &kernel, ItemLoop forEachItem);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_SERIALKERNEL_H
