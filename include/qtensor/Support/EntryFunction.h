//===- EntryFunction.h - The functions that callers run ---------*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_ENTRYFUNCTION_H
#define QTENSOR_SUPPORT_ENTRYFUNCTION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::qtensor {

/// Returns the functions of `module`, or none after reporting an error.
inline SmallVector<func::FuncOp> getEntryFunctions(ModuleOp module) {
  auto isEntry = [](Operation &op) {
    auto function = dyn_cast<func::FuncOp>(op);
    return function && function.getBody().hasOneBlock();
  };
  Block &body = *module.getBody();
  if (!body.empty() && llvm::all_of(body, isEntry))
    return llvm::to_vector(body.getOps<func::FuncOp>());
  emitError(module.getLoc(),
            "a model must be a module of functions, each with one block");
  return {};
}

/// Returns the first of those, or null.
inline func::FuncOp getEntryFunction(ModuleOp module) {
  SmallVector<func::FuncOp> entries = getEntryFunctions(module);
  return entries.empty() ? nullptr : entries.front();
}

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_ENTRYFUNCTION_H
