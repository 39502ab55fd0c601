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
#include "mlir/IR/BuiltinOps.h"

namespace mlir::qtensor {

/// Returns the one value that `value` is an unrealized cast of, or null.
Value getCastSource(Value value);

/// Gives the users of `op`'s result a cast of `converted`, and erases `op`.
/// Returns that cast.
Value replaceWithCast(Operation *op, Value converted);

/// Changes the type of `argument`, and gives its users a cast to the old one.
void retypeBehindCast(BlockArgument argument, Type type);

Value createCast(OpBuilder &builder, Value value, Type type);

/// Converts the arguments, the ops and the results of each function, and drops
/// the ops that are left unused. `convertResult` may return null. A function
/// keeps its type if anything refers to it, or it has several blocks.
void convertFunctions(
    ModuleOp module,
    function_ref<void(func::FuncOp, BlockArgument)> convertArgument,
    function_ref<void(Operation *)> convertOp,
    function_ref<Value(OpBuilder &, Value)> convertResult);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CONVERSION_QUANT_CASTS_H
