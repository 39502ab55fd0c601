//===- Casts.h - Where converted ops meet the rest --------------*- C++ -*-===//
//
// A type converter sees only types, and a builtin type has lost its names and
// bounds. So these passes convert op by op, in order, and find those through
// the cast that stands for each converted value.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_CONVERSION_QUANT_CASTS_H
#define QTENSOR_LIB_CONVERSION_QUANT_CASTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qtensor {

/// Returns the one value that `value` is an unrealized cast of, or null.
Value getCastSource(Value value);

/// Gives the users of `op`'s result a cast of `converted`, and erases `op`.
void replaceWithCast(Operation *op, Value converted);

/// Changes the type of `argument`, and gives its users a cast to the old one.
void retypeBehindCast(BlockArgument argument, Type type);

Value createCast(OpBuilder &builder, Value value, Type type);

/// Returns what `convert` makes of each result, unless that is null. Then drops
/// the ops that nothing uses, and updates the type of `function`.
void convertResults(func::FuncOp function,
                    function_ref<Value(OpBuilder &, Value)> convert);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CONVERSION_QUANT_CASTS_H
