//===- Weights.h - The values of constant operands --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_WEIGHTS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_WEIGHTS_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// Returns the values of constant weights, which may be quantized, scaled and
/// rearranged.
std::optional<NDArray> evaluateWeights(Value value);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_WEIGHTS_H
