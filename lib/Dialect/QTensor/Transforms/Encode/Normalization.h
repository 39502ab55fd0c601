//===- Normalization.h - What a model first does to an input ----*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_ENCODE_NORMALIZATION_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_ENCODE_NORMALIZATION_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// The function `x * scales + shifts`, whose arrays broadcast over an input.
struct Normalization {
  NDArray scales;
  NDArray shifts;

  /// Takes out the arithmetic with constants that `input` alone goes through,
  /// as far as it differs by channel. Returns what that did.
  static Normalization takeFrom(BlockArgument input);
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_ENCODE_NORMALIZATION_H
