//===- SymbolSources.h - Where run-time sizes come from ---------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_SYMBOLSOURCES_H
#define QTENSOR_DIALECT_QTENSOR_IR_SYMBOLSOURCES_H

#include "qtensor/Support/Size.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qtensor {

/// An axis of a tensor, whose size is a symbol's value.
struct SymbolSource {
  Value tensor;
  int64_t axis;
};

/// Returns an axis of size `symbol` that `op` can read. It is that of an
/// argument, which may have become a builtin tensor with `qtensor.axes`, or of
/// the operand of a `from_builtin` in front of `op`.
std::optional<SymbolSource> findSymbolSource(Operation *op, Symbol symbol);

/// Checks that each symbol has one bound, and a source wherever it is needed.
LogicalResult verifySymbols(func::FuncOp function);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_SYMBOLSOURCES_H
