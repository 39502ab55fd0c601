//===- KernelContents.h - What goes into a kernel ---------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_SCHEDULE_KERNELCONTENTS_H
#define QTENSOR_LIB_CODEGEN_SCHEDULE_KERNELCONTENTS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::qtensor {

/// Whether `op` splits a loop into groups, by a `floordiv`. One op of a kernel
/// at most may, since the groups of two need not nest.
bool hasGroups(linalg::GenericOp op);

/// Whether the kernel of the user computes `use` itself, and does not load it.
bool isComputedInUser(OpOperand &use);

/// Whether `op` is a transpose that its users read through strides. One that is
/// an epilogue costs nothing either, and constants are packed as they come.
bool isStridedView(Operation *op);

/// Whether `use` needs its tensor in memory, and not just for its sizes.
bool isLoaded(OpOperand &use);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SCHEDULE_KERNELCONTENTS_H
