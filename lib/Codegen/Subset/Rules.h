//===- Rules.h - The parts of the subset's check ----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_SUBSET_RULES_H
#define QTENSOR_LIB_CODEGEN_SUBSET_RULES_H

#include "Subset.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::qtensor::subset {

/// Starts an error that names `op`, on the nearest line that the user wrote.
InFlightDiagnostic refuse(Operation *op);

/// Whether kernels hold and compute on values of `type`. They compute on `i1`
/// too, but do not store it.
bool isElementType(Type type);

/// Checks an op on scalars, in the body of a generic or of a serial loop.
LogicalResult checkScalarOp(Operation *op);

// These need the sizes of all that the op reads.
LogicalResult checkGeneric(linalg::GenericOp op, const SymbolicShapes &shapes);
LogicalResult checkTensorOp(Operation *op, const SymbolicShapes &shapes);

/// Checks how `loop` decides to go on, but not its body.
LogicalResult checkCondition(scf::WhileOp loop);

/// Checks that two sizes, which `op` needs to be equal, are so.
LogicalResult checkSameSize(Operation *op, Size lhs, Size rhs);

} // namespace mlir::qtensor::subset

#endif // QTENSOR_LIB_CODEGEN_SUBSET_RULES_H
