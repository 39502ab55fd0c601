//===- Views.h - Follow tensors through ops that move them ------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_VIEWS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_VIEWS_H

#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"

namespace mlir::qtensor {

/// Whether two tensors are one, or are the same view of one, as `x[0]` is each
/// time that it is written.
bool isSameTensor(Value lhs, Value rhs);

/// `step` broadcasts over `operand`. Returns it as a tensor that broadcasts
/// likewise over the result of the operand's user. That is null if the user
/// mixes elements that have different steps.
Value followOperand(TensorBuilder &builder, OpOperand &operand, Value step);

/// Whether `part` is smaller than `whole`, and broadcasts over it.
bool isBroadcast(Value part, Value whole);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_VIEWS_H
