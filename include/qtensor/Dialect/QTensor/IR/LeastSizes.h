//===- LeastSizes.h - How small run-time sizes may be -----------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_LEASTSIZES_H
#define QTENSOR_DIALECT_QTENSOR_IR_LEASTSIZES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qtensor {

/// Returns, by name, the least value of each symbol that cannot be 0: either
/// `function` declares that, or with less a window or a slice would not fit.
DictionaryAttr getLeastSizes(func::FuncOp function);

/// Makes `function` declare at least `sizes`, whatever becomes of its ops.
void declareLeastSizes(func::FuncOp function, DictionaryAttr sizes);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_LEASTSIZES_H
