//===- Ops.h - The meaning of each qtensor op -------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_INTERPRETER_OPS_H
#define QTENSOR_LIB_INTERPRETER_OPS_H

#include "qtensor/Support/NDArray.h"

#include "mlir/IR/Operation.h"

namespace mlir::qtensor {

/// Computes the result of the qtensor op `op`, which has the given `shape`.
/// `start` is the value of that attribute, for a slice or an iota.
NDArray evaluateOp(Operation *op, ArrayRef<const NDArray *> operands,
                   ArrayRef<int64_t> shape, int64_t start);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_INTERPRETER_OPS_H
