//===- Passes.h - Conversions out of the qtensor dialect --------*- C++ -*-===//

#ifndef QTENSOR_CONVERSION_PASSES_H
#define QTENSOR_CONVERSION_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir {
class TypeConverter;
} // namespace mlir

namespace mlir::qtensor {

/// Has `converter` turn qtensor tensors into builtin ones, by way of
/// `to_builtin` and `from_builtin`. A dialect whose ops take qtensor tensors
/// can lower those with it.
void populateQTensorToBuiltinTypeConversion(TypeConverter &converter);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qtensor/Conversion/Passes.h.inc"

} // namespace mlir::qtensor

#endif // QTENSOR_CONVERSION_PASSES_H
