//===- QTensorOps.h - Ops of the qtensor dialect ----------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_QTENSOROPS_H
#define QTENSOR_DIALECT_QTENSOR_IR_QTENSOROPS_H

#include "qtensor/Dialect/QTensor/IR/QTensorTraits.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#define GET_OP_CLASSES
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h.inc"

namespace mlir::qtensor {

inline bool isQTensorOp(Operation *op) {
  return isa_and_present<QTensorDialect>(op->getDialect());
}

/// Whether `root` holds an op that uses names or dims.
bool hasLabelOps(Operation *root);

//===----------------------------------------------------------------------===//
// Semantics, for any op
//===----------------------------------------------------------------------===//

/// Returns the grid that the one result of `op` is known to lie on.
Grid applyEpsLaw(Operation *op);

/// Returns the operands whose elements `op` copies to its result, if that is
/// all that it does.
MutableArrayRef<OpOperand> getCopiedOperands(Operation *op);
bool isCopied(OpOperand &use);

/// Returns the step in which `op`, which copies from several operands, measures
/// those that are plain constants. It is null if they have none to agree with.
EpsAttr getEpsOfConstants(Operation *op);

// These take null too.

/// Whether `op` gives reals, each from the operands' elements at its position.
bool isPointwise(Operation *op);
/// Whether `op` adds up elements of one tensor.
bool isSum(Operation *op);
/// Whether `op` is a scan or a scatter that adds.
bool isSerialSum(Operation *op);
/// Whether `op` is one that a rescale can take in, if all of its operands but
/// one are constants.
inline bool joinsRescale(Operation *op) {
  return hasAnyTrait<IsArithmetic>(op) ||
         isa_and_present<ClampOp, DropEpsOp>(op);
}

/// Adds the pattern that computes pointwise ops on constants.
void populateFoldPointwisePatterns(RewritePatternSet &patterns);
/// Replaces a clamp of a clamp with one.
LogicalResult mergeClamps(ClampOp op, PatternRewriter &rewriter);

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

/// Returns the stored elements of `value`, if it is a constant.
std::optional<TypedArray> getConstantArray(Value value);

/// Likewise, but also sees through a broadcast, and leaves it undone.
std::optional<TypedArray> getUnbroadcastArray(Value value);

/// The same two as doubles, for operands that are small, unlike weights.
std::optional<NDArray> getConstantElements(Value value);
std::optional<NDArray> getUnbroadcastElements(Value value);

/// Returns the number that all elements of `value` are known to store.
std::optional<double> getSplatValue(Value value);

/// Whether `value` is a constant of zeros, which lies on every grid.
inline bool isZeros(Value value) { return getSplatValue(value) == 0; }

/// Returns each element's `n`, if `value` is a quantized constant.
std::optional<TypedArray> getConstantCounts(Value value);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_QTENSOROPS_H
