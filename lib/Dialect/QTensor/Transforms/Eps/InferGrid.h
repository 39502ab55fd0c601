//===- InferGrid.h - Give one result its grid -------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_INFERGRID_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_INFERGRID_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// Applies the eps law of `op`, unless its result has a declared grid. Operands
/// that are whole numbers first get eps 1, where the law needs that to see it.
void inferGrid(Operation *op);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_INFERGRID_H
