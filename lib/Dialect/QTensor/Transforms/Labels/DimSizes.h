//===- DimSizes.h - Unify the sizes of dims ---------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_LABELS_DIMSIZES_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_LABELS_DIMSIZES_H

#include "qtensor/Support/Size.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qtensor {

using DimSizes = DenseMap<Value, Size>;

/// Returns the size of each dim that `function` uses, or reports every clash.
FailureOr<DimSizes> unifyDimSizes(func::FuncOp function);

/// Returns text such as "'i'" or "('i', 'j')", for a diagnostic.
std::string describeDims(ValueRange dims);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_LABELS_DIMSIZES_H
