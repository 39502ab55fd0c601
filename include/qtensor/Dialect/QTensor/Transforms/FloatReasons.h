//===- FloatReasons.h - Why an op computes in float -------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_TRANSFORMS_FLOATREASONS_H
#define QTENSOR_DIALECT_QTENSOR_TRANSFORMS_FLOATREASONS_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qtensor {

struct WeightedOperands {
  Value input;
  Value weights;
  /// They may have lost their eps since, in being rearranged.
  bool areQuantized;
};

/// Whether `op` is a convolution or a contraction, in blocks or not.
inline bool isSumOfProducts(Operation *op) {
  return hasAnyTrait<IsContraction>(op) ||
         isa_and_present<ContractBlocksOp>(op);
}

/// Returns the operands of a convolution or a contraction that has weights.
std::optional<WeightedOperands> findWeights(Operation *op);

/// Says why a convolution or a contraction, before integerizing, has no eps.
StringRef explainFloatContraction(Operation *op);

// The rest are for a function that has been integerized.

/// Whether `op` works on floats, and does not just bring them about.
bool computesInFloat(Operation *op);
std::string explainFloat(Operation *op);

/// Reports each op that takes values from one quantizer to another in float.
LogicalResult verifyNoFloatBetweenQuantizers(func::FuncOp function);

/// Reports each op that is the first to need float on its way.
LogicalResult verifyNoFloat(func::FuncOp function);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_TRANSFORMS_FLOATREASONS_H
