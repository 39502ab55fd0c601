//===- Combiner.h - The op that a reduction accumulates with ----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_COMBINER_H
#define QTENSOR_LIB_CODEGEN_COMBINER_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::qtensor {

/// Returns the op with which a reduction takes in a term, if that does not
/// depend on what it has so far, and if terms may be regrouped. Otherwise it is
/// null.
Operation *findCombiner(linalg::LinalgOp op);

/// Whether `op` is a float sum that may be reassociated. Every target does that
/// in one way: with the partial sums of `qtensor.reduce`.
bool hasPartialSums(linalg::LinalgOp op);

/// Applies `combiner` to two scalars or vectors.
Value emitCombine(OpBuilder &builder, Operation *combiner, Value lhs,
                  Value rhs);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_COMBINER_H
