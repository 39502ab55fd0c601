//===- Contraction.h - Recognize the work in linalg ops ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CONTRACTION_H
#define QTENSOR_LIB_CODEGEN_CONTRACTION_H

#include "qtensor/Codegen/Target.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::qtensor {

/// A reduction of an activation with constant weights, as its indexing maps and
/// its body show it to be: a convolution, a matmul, or anything like them.
struct Contraction {
  /// Positions among the op's inputs.
  unsigned activation;
  unsigned weights;
  /// The axis of the result along which the weights differ, such as channels.
  std::optional<int64_t> resultAxis;
  /// The axis of the activation that is best innermost: the one that is summed
  /// over or, in a depthwise convolution, the one that matches `resultAxis`.
  std::optional<int64_t> activationAxis;
  /// The axis of the weights that is summed over along with `activationAxis`.
  std::optional<int64_t> weightsAxis;
  /// The type in which the target's dot instruction reads both factors. It is
  /// null if the op does not broadcast narrow integers over `resultAxis`.
  IntegerType dotType;

  static std::optional<Contraction> match(linalg::GenericOp op,
                                          function_ref<bool(Value)> isConstant,
                                          const Target &target);
};

/// Whether unsigned bytes times these two weights can add up to more than an
/// i16 holds.
inline bool canSaturate(double first, double second) {
  return std::abs(first + second) > 128;
}

/// Whether `op` reads no element of `operand` twice, as a broadcast would.
bool readsEachElementOnce(linalg::GenericOp op, OpOperand *operand);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CONTRACTION_H
