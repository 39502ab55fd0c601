//===- Subset.h - The linalg that the back ends take ------------*- C++ -*-===//
//
// The description of `qtensor-check-subset` has the rules. All that follows it
// may rely on them.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_CODEGEN_SUBSET_SUBSET_H
#define QTENSOR_LIB_CODEGEN_SUBSET_SUBSET_H

#include "../SymbolicShapes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::qtensor {

/// Returns the sizes of the tensors in `function`, or reports its first op that
/// is not in the subset.
FailureOr<SymbolicShapes> checkSubset(func::FuncOp function);

/// Checks that `loop` carries one tensor, reads and writes single elements, and
/// never looks back at an earlier state of that tensor. One buffer then holds
/// all of its states.
LogicalResult verifySerialLoop(scf::ForOp loop);

/// Returns the carried `tensor<i8>` that keeps `loop` going while it is not
/// zero, or null.
BlockArgument findLoopFlag(scf::WhileOp loop);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SUBSET_SUBSET_H
