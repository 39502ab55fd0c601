//===- KernelBuilder.h - Build one kernel and its launch --------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_SCHEDULE_KERNELBUILDER_H
#define QTENSOR_LIB_CODEGEN_SCHEDULE_KERNELBUILDER_H

#include "qtensor/Dialect/Exec/ExecOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::qtensor {

/// Where a tensor lives: a view of one of the schedule's buffers.
struct Placement {
  Value buffer;
  exec::ViewAttr view;

  bool operator==(const Placement &) const = default;
};

/// Adds ops to the end of a kernel, and the buffers they use to its launch.
class KernelBuilder {
public:
  /// Creates an empty kernel in front of `schedule`, and its launch at the end
  /// of `block`, which is the body of that or of a loop in it.
  KernelBuilder(exec::ScheduleOp schedule, Block *block, Location loc,
                StringRef name);

  Value load(Placement source, RankedTensorType type);
  void store(Value tensor, Placement destination);
  Value createSize(Size size);
  Value createEmpty(RankedTensorType type, ArrayRef<Size> sizes);

  /// Clones `op` onto `operands`, along with the constants that its body uses.
  /// `mapping` has the tensors that the body gathers from, and its sizes.
  Value clone(linalg::GenericOp op, ValueRange operands, IRMapping &mapping);
  /// Clones a serial loop. `mapping` has all that it uses but constants.
  Value clone(scf::ForOp loop, IRMapping &mapping);
  Value cloneConstant(Value scalar);

  void copy(Placement source, Placement destination, Type elementType);
  /// Sets all of `destination` to the value of the constant `scalar`.
  void fill(Placement destination, Value scalar);

  /// Says that the kernel destroys some of a state's current value.
  void markOverwriting() { launch.setOverwrites(true); }

private:
  Value getArgument(Value buffer);

  ImplicitLocOpBuilder builder;
  func::FuncOp kernel;
  exec::LaunchOp launch;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SCHEDULE_KERNELBUILDER_H
