//===- Passes.h - Passes over the qtensor dialect ---------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_TRANSFORMS_PASSES_H
#define QTENSOR_DIALECT_QTENSOR_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qtensor {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"

/// Whether `function` has any qtensor tensor. Passes leave others as they are.
bool hasQTensors(func::FuncOp function);

/// Checks that `function` is one block of qtensor ops, as all passes need.
LogicalResult verifyStraightLine(func::FuncOp function);

/// Checks that, besides, every tensor in `function` has had its eps inferred.
LogicalResult verifyEpsInferred(func::FuncOp function);

/// Sets the type of `function` from its arguments and what it returns.
void refreshSignature(func::FuncOp function);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_TRANSFORMS_PASSES_H
