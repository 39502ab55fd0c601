//===- SymbolicShapes.h - The size behind each `?` --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_SYMBOLICSHAPES_H
#define QTENSOR_LIB_CODEGEN_SYMBOLICSHAPES_H

#include "qtensor/Support/Size.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::qtensor {

/// Expresses each size in a function of builtin tensors in terms of the symbols
/// that the `qtensor.axes` attributes of its arguments name.
class SymbolicShapes {
public:
  /// Starts with the sizes of the inputs, whose dynamic axes must have symbols.
  explicit SymbolicShapes(func::FuncOp function);
  /// Returns the symbol of an axis of a function's argument, or null.
  static Symbol findSymbol(BlockArgument input, size_t axis);

  /// Adds the sizes of the tensor that `op` gives. It must be in the subset,
  /// and all ops before it must have been added.
  ArrayRef<Size> infer(Operation *op);
  /// Likewise, for all that `loop` carries.
  void enter(scf::WhileOp loop);

  ArrayRef<Size> getSizes(Value tensor) const { return shapes.at(tensor); }

  /// Returns the axes of an argument or a result, with the names in its
  /// `qtensor.axes` attribute `encoded`, which may be null.
  SmallVector<Axis> getAxes(Value tensor, ArrayAttr encoded) const;

  /// Returns nothing for an index that is not computed from sizes alone.
  std::optional<Size> resolve(OpFoldResult size) const;
  std::optional<SmallVector<Size>> resolve(ArrayRef<OpFoldResult> sizes) const;

private:
  SmallVector<Size> inferSizes(Operation *op) const;

  DenseMap<Value, SmallVector<Size>> shapes;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SYMBOLICSHAPES_H
