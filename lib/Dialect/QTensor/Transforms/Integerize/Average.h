//===- Average.h - A quantizer of a sum over its count ----------*- C++ -*-===//
//
// A count that is known only at run time cannot be folded into a rescale. So
// such an average is divided in f32. So is one with a static count, unless both
// ways are exact: a dynamic model then gives the bits of a static one.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_AVERAGE_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_AVERAGE_H

#include "TensorMap.h"

namespace mlir::qtensor {

/// A quantizer that rounds `n / count * factor + addend` steps, where `n` is a
/// sum of codes.
class Average {
public:
  /// Matches only an average that has to be divided in f32.
  static std::optional<Average> match(QuantizeOp root);

  /// Returns the form of what the quantizer gives.
  AffineForm emit(ImplicitLocOpBuilder &builder, TensorMap &tensors);

private:
  explicit Average(QuantizeOp root) : root(root) {}

  bool findDivision();
  bool mayBeRescaled(const NDArray &counts);

  QuantizeOp root;
  DivOp division;
  double factor = 1;
  double addend = 0;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_AVERAGE_H
