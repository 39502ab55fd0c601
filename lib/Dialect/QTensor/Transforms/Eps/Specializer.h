//===- Specializer.h - Grids that pass through calls ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_SPECIALIZER_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_SPECIALIZER_H

#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"

#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::qtensor {

/// A function whose signature leaves grids open is generic in them. This gives
/// it a private copy for each list of grids that it is called with.
class Specializer {
public:
  /// Only the `functions` that are in `uses` can be specialized.
  Specializer(ArrayRef<func::FuncOp> functions, const FunctionUses &uses);

  /// Points `call`, whose operands are pinned, at the copy for their grids.
  /// `infer` gives the body of a new copy the grids of its signature. A
  /// recursive call stays.
  void specialize(func::CallOp call, function_ref<void(func::FuncOp)> infer);

  /// Erases the copies, and the private generic functions, that are not called.
  void eraseUnused(Operation *root);

private:
  struct Generic {
    /// The function as it was before any of its grids was inferred.
    OwningOpRef<func::FuncOp> original;
    /// By the types of their arguments.
    llvm::MapVector<FunctionType, func::FuncOp> copies = {};
    bool isBeingCopied = false;
  };

  SymbolTableCollection tables;
  llvm::MapVector<Operation *, Generic> generics;
  /// The generic function of each copy.
  DenseMap<Operation *, Operation *> origins;
  int depth = 0;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_SPECIALIZER_H
