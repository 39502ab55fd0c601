//===- Layouts.h - Choose how each tensor is stored -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_SCHEDULE_LAYOUTS_H
#define QTENSOR_LIB_CODEGEN_SCHEDULE_LAYOUTS_H

#include "../Plan/Contraction.h"
#include "qtensor/Support/Size.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qtensor {

bool isReshape(Operation *op);
/// Returns the tensor that a chain of reshapes, which may be empty, starts
/// from.
Value skipReshapes(Value tensor);

/// Chooses, for each tensor of a linalg function, its innermost axis and the
/// type that stores it. Contractions state what they want, and the ops around
/// them follow, which is how a convolutional network comes out channels-last.
class Layouts {
public:
  /// The innermost axis of each state, or nothing for row-major order.
  using StateAxes = DenseMap<StringAttr, std::optional<int64_t>>;

  /// A state that `stateAxes` lacks takes the axis that its readers wish.
  Layouts(func::FuncOp function, const Target &target,
          const StateAxes &stateAxes);

  /// Returns nothing for row-major order.
  std::optional<int64_t> getInnerAxis(Value tensor) const {
    return innerAxes.lookup(tensor);
  }
  Type getStorageType(Value tensor) const;

  /// Returns the room that each axis of `tensor` takes in a buffer of its own.
  SmallVector<Size> getRoom(Value tensor, ArrayRef<Size> sizes,
                            std::optional<int64_t> innerAxis) const;

  std::optional<Contraction> getContraction(Operation *op) const {
    return contractions.lookup(op);
  }

private:
  bool isTable(ElementsAttr weights) const;
  void recordContraction(linalg::GenericOp op);
  void offerInnerAxis(Value tensor, std::optional<int64_t> axis);
  void propagateToOperands(Operation *op);
  void propagateToResult(Operation *op);

  const Target &target;
  /// The arguments that are states.
  DenseSet<Value> states;
  /// The constants that any entry gathers from.
  DenseSet<ElementsAttr> tables;
  DenseMap<Operation *, std::optional<Contraction>> contractions;
  DenseMap<Value, std::optional<int64_t>> innerAxes;
  /// The instruction that reads a tensor, or a view of it, as its activations.
  DenseMap<Value, const MatrixInstruction *> readers;
  DenseMap<Value, int64_t> columnAxes;
  /// The tensors that give a matmul its columns, and those that they are views
  /// of.
  DenseSet<Value> columnWishes;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SCHEDULE_LAYOUTS_H
