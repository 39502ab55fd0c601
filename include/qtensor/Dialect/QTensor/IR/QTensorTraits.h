//===- QTensorTraits.h - What passes ask of an op ---------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_QTENSORTRAITS_H
#define QTENSOR_DIALECT_QTENSOR_IR_QTENSORTRAITS_H

#include "qtensor/Dialect/QTensor/IR/DimRule.h"
#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

#include "mlir/IR/OpDefinition.h"

namespace mlir::qtensor {

using OperandArrays = ArrayRef<const NDArray *>;

/// The sizes that one run has chosen.
struct SymbolValues {
  DenseMap<Symbol, int64_t> values;

  int64_t evaluate(Size size) const {
    return size.evaluate([&](Symbol symbol) { return values.lookup(symbol); });
  }
  SmallVector<int64_t> getShape(QTensorType type) const {
    return llvm::map_to_vector(type.getAxes(),
                               [&](Axis axis) { return evaluate(axis.size); });
  }
};

/// Says that a factor of some operands can be taken out of an op.
struct Homogeneity {
  /// Empty if the op is not homogeneous.
  MutableArrayRef<OpOperand> operands = {};
  /// Whether each of them may have a factor of its own, and those multiply.
  /// Otherwise all must have the same one.
  bool isPerOperand = false;
  bool needsPositiveFactor = false;
};

namespace detail {
LogicalResult verifyInferredAxes(Operation *op);
LogicalResult verifySameStorage(Operation *op);
LogicalResult verifyAllRealsOrAllCodes(Operation *op);
MutableArrayRef<OpOperand> getCopiedOperandsByTraits(Operation *op);
Homogeneity getHomogeneityByTraits(Operation *op);
NDArray roundToStorage(const NDArray &values, QTensorType type);
} // namespace detail

/// A sum, a product or a quotient. With a constant operand it is affine, and so
/// joins a rescale.
template <typename ConcreteType>
struct IsArithmetic : OpTrait::TraitBase<ConcreteType, IsArithmetic> {};

/// Homogeneous in each operand by itself: op(a * x, y) == a * op(x, y).
template <typename ConcreteType>
struct IsBilinear : OpTrait::TraitBase<ConcreteType, IsBilinear> {};

/// Homogeneous in all operands together: op(a * x, a * y) == a * op(x, y).
template <typename ConcreteType>
struct IsLinear : OpTrait::TraitBase<ConcreteType, IsLinear> {};

/// Gives each element or a bound on it. Only positive factors commute with it.
template <typename ConcreteType>
struct IsLimit : OpTrait::TraitBase<ConcreteType, IsLimit> {};

/// The result never falls as an operand rises.
template <typename ConcreteType>
struct IsMonotonic : OpTrait::TraitBase<ConcreteType, IsMonotonic> {};

/// The last bit of an operand can make the result jump.
template <typename ConcreteType>
struct IsDiscontinuous : OpTrait::TraitBase<ConcreteType, IsDiscontinuous> {};

/// Has no exact result in any number of bits.
template <typename ConcreteType>
struct IsTranscendental : OpTrait::TraitBase<ConcreteType, IsTranscendental> {};

/// A sum of products of its two operands.
template <typename ConcreteType>
struct IsContraction : OpTrait::TraitBase<ConcreteType, IsContraction> {};

/// A sum or a maximum of elements of its one operand.
template <typename ConcreteType>
struct IsPooling : OpTrait::TraitBase<ConcreteType, IsPooling> {};

/// Each element of the result is a copy from an operand, so they are stored in
/// one way. `getCopiedOperands` may leave out conditions and indices.
template <typename ConcreteType>
struct CopiesElements : OpTrait::TraitBase<ConcreteType, CopiesElements> {};

/// Copies each element of its one operand once at most, by fixed strides.
template <typename ConcreteType>
struct IsView : OpTrait::TraitBase<ConcreteType, IsView> {};

/// An operand may have size 1 along an axis of the result.
template <typename ConcreteType>
struct Broadcasts : OpTrait::TraitBase<ConcreteType, Broadcasts> {};

/// The result keeps an eps only if the operands' steps agree.
template <typename ConcreteType>
struct OperandEpsMustAgree
    : OpTrait::TraitBase<ConcreteType, OperandEpsMustAgree> {};

/// Finds axes by name, until `qtensor-infer-names` lowers it.
template <typename ConcreteType>
struct UsesNames : OpTrait::TraitBase<ConcreteType, UsesNames> {};

/// Works with first-class dims, until `qtensor-resolve-dims` lowers it.
template <typename ConcreteType>
struct UsesDims : OpTrait::TraitBase<ConcreteType, UsesDims> {};

/// The operands and the result are all f32, or all codes.
template <typename ConcreteType>
struct AllRealsOrAllCodes
    : OpTrait::TraitBase<ConcreteType, AllRealsOrAllCodes> {
  static LogicalResult verifyTrait(Operation *op) {
    return detail::verifyAllRealsOrAllCodes(op);
  }
};

/// Returns true if there is an `op`, and it has any of `Traits`.
template <template <typename> class... Traits>
bool hasAnyTrait(Operation *op) {
  return op && (op->hasTrait<Traits>() || ...);
}

} // namespace mlir::qtensor

#include "qtensor/Dialect/QTensor/IR/QTensorInterfaces.h.inc"

#endif // QTENSOR_DIALECT_QTENSOR_IR_QTENSORTRAITS_H
