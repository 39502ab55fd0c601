//===- QTensorTypes.h - Types of the qtensor dialect ------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_QTENSORTYPES_H
#define QTENSOR_DIALECT_QTENSOR_IR_QTENSORTYPES_H

#include "qtensor/Dialect/QTensor/IR/Grid.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

#define GET_TYPEDEF_CLASSES
#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h.inc"

namespace mlir::qtensor {

inline QTensorType getTensorType(Value value) {
  return cast<QTensorType>(value.getType());
}

/// A value of another type has no grid, and none is inferred for it.
inline Grid getGrid(Value value) {
  auto type = dyn_cast<QTensorType>(value.getType());
  return type ? type.getGrid() : Grid();
}

inline void setGrid(Value value, Grid grid) {
  value.setType(getTensorType(value).withGrid(grid));
}

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_QTENSORTYPES_H
