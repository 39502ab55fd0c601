//===- Interpreter.h - The reference interpreter ----------------*- C++ -*-===//

#ifndef QTENSOR_INTERPRETER_INTERPRETER_H
#define QTENSOR_INTERPRETER_INTERPRETER_H

#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Error.h"

namespace mlir::qtensor {

/// Runs a function of qtensor ops, before or after `qtensor-integerize`. This
/// defines the bits that every target must give. An array holds the values of
/// a float tensor, or the codes of an integer tensor less their zero point.
///
/// Returns an error for an op of another dialect, if the inputs do not match
/// the signature, or once `shouldStop`, which is asked after each op, returns
/// true.
llvm::Expected<SmallVector<NDArray>>
interpret(func::FuncOp function, ArrayRef<NDArray> inputs,
          function_ref<bool()> shouldStop = nullptr);

} // namespace mlir::qtensor

#endif // QTENSOR_INTERPRETER_INTERPRETER_H
