//===- QTensorTypes.h - Types of the qtensor dialect ------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_QTENSORTYPES_H
#define QTENSOR_DIALECT_QTENSOR_IR_QTENSORTYPES_H

#include "qtensor/Dialect/QTensor/IR/Grid.h"
#include "qtensor/Support/Limits.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

#define GET_TYPEDEF_CLASSES
#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h.inc"

namespace mlir::qtensor {

using qtlimits::kMaxElements;
using qtlimits::kMaxRank;

inline QTensorType getTensorType(Value value) {
  return cast<QTensorType>(value.getType());
}

inline Grid getGrid(Value value) { return getTensorType(value).getGrid(); }

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_QTENSORTYPES_H
