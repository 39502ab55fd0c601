//===- Weights.h - The elements of constant operands ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_WEIGHTS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_WEIGHTS_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// Evaluates constant weights, which may be quantized, scaled and rearranged.
/// Returns the `n` of each element if they have a grid, and else its value.
std::optional<TypedArray> evaluateWeights(Value value);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_WEIGHTS_H
