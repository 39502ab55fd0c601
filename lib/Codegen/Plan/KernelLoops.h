//===- KernelLoops.h - The loop nests of one kernel -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_PLAN_KERNELLOOPS_H
#define QTENSOR_LIB_CODEGEN_PLAN_KERNELLOOPS_H

#include "LoopNest.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::qtensor {

/// Returns the serial loop that `kernel` consists of, or null.
scf::ForOp findSerialLoop(func::FuncOp kernel);

/// Checks that `kernel`, which may be null, has not had its loops generated.
LogicalResult verifyKernel(func::FuncOp kernel, exec::LaunchOp launch);

/// A nest for each store of a kernel. A serial loop has none.
struct KernelLoops {
  SmallVector<LoopNest, 0> nests;
  /// If the kernel works by rows: the size of each row axis, and the part of it
  /// that the nests cover, in symbols of the kernel's own.
  SmallVector<Size> rowSizes;
  SmallVector<RowRange> block;

  /// Checks the kernel first. `symbols` are those of the schedule.
  static FailureOr<KernelLoops>
  build(func::FuncOp kernel, exec::LaunchOp launch, ArrayRef<Symbol> symbols);
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_PLAN_KERNELLOOPS_H
