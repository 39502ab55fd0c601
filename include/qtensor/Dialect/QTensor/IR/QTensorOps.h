//===- QTensorOps.h - Ops of the qtensor dialect ----------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_QTENSOROPS_H
#define QTENSOR_DIALECT_QTENSOR_IR_QTENSOROPS_H

#include "qtensor/Dialect/QTensor/IR/DimRule.h"
#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::qtensor {

namespace detail {
LogicalResult verifyInferredAxes(Operation *op);
LogicalResult verifySameStorage(Operation *op);
LogicalResult verifyAllRealsOrAllCodes(Operation *op);
} // namespace detail

template <typename ConcreteType>
struct OperandEpsMustAgree
    : OpTrait::TraitBase<ConcreteType, OperandEpsMustAgree> {};

template <typename ConcreteType>
struct UsesNames : OpTrait::TraitBase<ConcreteType, UsesNames> {};

template <typename ConcreteType>
struct UsesDims : OpTrait::TraitBase<ConcreteType, UsesDims> {};

template <typename ConcreteType>
struct SameStorage : OpTrait::TraitBase<ConcreteType, SameStorage> {
  static LogicalResult verifyTrait(Operation *op) {
    return detail::verifySameStorage(op);
  }
};

template <typename ConcreteType>
struct AllRealsOrAllCodes
    : OpTrait::TraitBase<ConcreteType, AllRealsOrAllCodes> {
  static LogicalResult verifyTrait(Operation *op) {
    return detail::verifyAllRealsOrAllCodes(op);
  }
};

} // namespace mlir::qtensor

#include "qtensor/Dialect/QTensor/IR/QTensorInterfaces.h.inc"

#define GET_OP_CLASSES
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h.inc"

namespace mlir::qtensor {

/// Whether `root` holds an op that uses names or dims.
bool hasLabelOps(Operation *root);

/// Returns the stored elements of `value`, if it is a constant.
std::optional<NDArray> getConstantElements(Value value);

/// Likewise, but also sees through a broadcast, and leaves it undone.
std::optional<NDArray> getUnbroadcastElements(Value value);

/// Whether `value` is a constant of zeros, which lies on every grid.
inline bool isZeros(Value value) {
  std::optional<NDArray> elements = getUnbroadcastElements(value);
  return elements && elements->getSplatValue() == 0;
}

/// Returns the operands whose elements `op` copies to its result, if that is
/// all that it does.
MutableArrayRef<OpOperand> getCopiedOperands(Operation *op);
bool isCopied(OpOperand &use);

/// Returns the step in which `op`, which copies from several operands, measures
/// those that are plain constants. It is null if they have none to agree with.
EpsAttr getEpsOfConstants(Operation *op);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_QTENSOROPS_H
