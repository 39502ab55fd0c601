//===- RunTimeSteps.h - The laws of an eps chosen at run time ---*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_RUNTIMESTEPS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_RUNTIMESTEPS_H

#include "mlir/IR/PatternMatch.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// If the law of `op` keeps the run-time steps of its operands, gives its users
/// a `qtensor.scale` of the same op on their counts, and returns true. The
/// operands' eps must have been inferred. `infer` does so for each new op.
bool moveStepsPast(Operation *op, function_ref<void(Operation *)> infer);

/// Takes a run-time zero point out of a contraction with constant weights,
/// whose other operand is then as narrow as its codes.
LogicalResult splitZeroPoint(ContractOp op, PatternRewriter &rewriter);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_RUNTIMESTEPS_H
