//===- SymbolicShapes.h - The size behind each `?` --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_SCHEDULE_SYMBOLICSHAPES_H
#define QTENSOR_LIB_CODEGEN_SCHEDULE_SYMBOLICSHAPES_H

#include "qtensor/Support/Size.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::qtensor {

/// Expresses each size in a function of builtin tensors in terms of the symbols
/// that the `qtensor.axes` attributes of its arguments name.
class SymbolicShapes {
public:
  /// Fails, with an error, on any op that the back ends do not know.
  static FailureOr<SymbolicShapes> compute(func::FuncOp function);

  ArrayRef<Size> getSizes(Value tensor) const { return shapes.at(tensor); }

  /// Returns the axes of an argument or a result, with the names in its
  /// `qtensor.axes` attribute `encoded`, which may be null.
  SmallVector<Axis> getAxes(Value tensor, ArrayAttr encoded) const;

  /// Returns nothing for an index that is not computed from sizes alone.
  std::optional<Size> resolve(OpFoldResult size) const;
  std::optional<SmallVector<Size>> resolve(ArrayRef<OpFoldResult> sizes) const;

private:
  LogicalResult visitArgument(BlockArgument argument, ArrayAttr encoded);
  LogicalResult visitBlock(Block &block);
  LogicalResult visitLoop(scf::WhileOp loop);
  std::optional<SmallVector<Size>> inferShape(Operation *op) const;

  DenseMap<Value, SmallVector<Size>> shapes;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SCHEDULE_SYMBOLICSHAPES_H
