//===- EntryFunction.h - The function that a module stands for --*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_ENTRYFUNCTION_H
#define QTENSOR_SUPPORT_ENTRYFUNCTION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::qtensor {

/// Returns the one function of `module`, or null after reporting an error.
inline func::FuncOp getEntryFunction(ModuleOp module) {
  Block &body = *module.getBody();
  if (llvm::hasSingleElement(body))
    if (auto function = dyn_cast<func::FuncOp>(body.front());
        function && function.getBody().hasOneBlock())
      return function;
  emitError(module.getLoc(),
            "a model must be a module of one function, with one block");
  return nullptr;
}

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_ENTRYFUNCTION_H
