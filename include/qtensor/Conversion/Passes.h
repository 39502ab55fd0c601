//===- Passes.h - Conversions out of the qtensor dialect --------*- C++ -*-===//

#ifndef QTENSOR_CONVERSION_PASSES_H
#define QTENSOR_CONVERSION_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qtensor {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qtensor/Conversion/Passes.h.inc"

} // namespace mlir::qtensor

#endif // QTENSOR_CONVERSION_PASSES_H
