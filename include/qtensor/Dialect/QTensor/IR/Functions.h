//===- Functions.h - What `qtensor.apply` computes --------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_FUNCTIONS_H
#define QTENSOR_DIALECT_QTENSOR_IR_FUNCTIONS_H

#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h"
#include "qtensor/Support/FloatFunctions.h"

namespace mlir::qtensor {

/// Applies `function` to `x`, which is a float as FloatFunctions.h describes.
template <typename F>
F applyInF32(Function function, F x) {
  switch (function) {
  case Function::Sqrt:
    return sqrt(x);
  case Function::Exp:
    return functions::exp(x);
  case Function::Expm1:
    return functions::expm1(x);
  case Function::Log:
    return functions::log(x);
  case Function::Log1p:
    return functions::log1p(x);
  case Function::Tanh:
    return functions::tanh(x);
  case Function::Sigmoid:
    return functions::sigmoid(x);
  case Function::Erf:
    return functions::erf(x);
  case Function::Sin:
    return functions::sin(x);
  case Function::Cos:
    return functions::cos(x);
  case Function::Atan:
    return functions::atan(x);
  case Function::Exp2:
    return functions::exp2(x);
  case Function::Log2:
    return functions::log2(x);
  case Function::Log10:
    return functions::log10(x);
  case Function::Erfc:
    return functions::erfc(x);
  case Function::NormalCdf:
    return functions::normalCdf(x);
  case Function::QuickExp:
    return functions::quickExp(x);
  }
  llvm_unreachable("unknown function");
}

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_FUNCTIONS_H
