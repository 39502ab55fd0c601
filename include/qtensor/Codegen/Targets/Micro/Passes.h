//===- Passes.h - Passes for firmware ---------------------------*- C++ -*-===//

#ifndef QTENSOR_CODEGEN_TARGETS_MICRO_PASSES_H
#define QTENSOR_CODEGEN_TARGETS_MICRO_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qtensor {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qtensor/Codegen/Targets/Micro/Passes.h.inc"

} // namespace mlir::qtensor

#endif // QTENSOR_CODEGEN_TARGETS_MICRO_PASSES_H
