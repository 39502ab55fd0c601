//===- DeclaredGrids.h - Grids that are yet to be checked -------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_DECLAREDGRIDS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_DECLAREDGRIDS_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// Returns `grid` for a tensor that has `shift` more axes in front.
Grid shiftAxes(Grid grid, int64_t shift);

/// Returns the name of the op that the grid of `op`'s result was declared on.
StringRef getDeclaringOpName(Operation *op);

/// Keeps the rewrites that precede `qtensor-check-eps` from dropping a grid
/// that is declared on floats, and that no law confirms yet. While this lives,
/// such a tensor has a use. If it gets replaced, its declaration moves to an
/// unused `qtensor.reshape` of the replacement.
class DeclaredGridKeeper {
public:
  explicit DeclaredGridKeeper(Operation *root);
  DeclaredGridKeeper(const DeclaredGridKeeper &) = delete;
  DeclaredGridKeeper &operator=(const DeclaredGridKeeper &) = delete;
  ~DeclaredGridKeeper();

private:
  struct Declaration {
    /// An op with an effect, which nothing erases, and so follows the tensor.
    FailIfOp use;
    QTensorType type;
    StringAttr opName;
  };

  SmallVector<Declaration> declarations;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_DECLAREDGRIDS_H
