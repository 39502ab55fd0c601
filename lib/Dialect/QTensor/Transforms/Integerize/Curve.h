//===- Curve.h - A pointwise function of one tensor -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_CURVE_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_CURVE_H

#include "TensorMap.h"

namespace mlir::qtensor {

/// The pointwise ops that lead from one tensor with a form to another tensor,
/// with single numbers as their only constants. Unlike a `Table`, it may start
/// from wide sums, and needs no quantizer at its end.
class Curve {
public:
  static std::optional<Curve> match(Operation *root, const TensorMap &tensors);

  /// Emits the function in integers, if a table or a spline comes close to it.
  MaybeForm emit(ImplicitLocOpBuilder &builder, TensorMap &tensors) const;

private:
  /// Takes and gives arrays of one axis.
  NDArray evaluate(const NDArray &inputs) const;

  Value source;
  /// In program order.
  SmallVector<Operation *> ops;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_CURVE_H
