//===- Lines.h - Loops along one axis of a tensor ---------------*- C++ -*-===//
//
// linalg cannot say that an element depends on others of the same result. Such
// an op becomes a nest of `scf.for` that updates one tensor, element by
// element. The rounds of its outer loops are independent, and a back end can
// see that.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_LINES_H
#define QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_LINES_H

#include "LinalgBuilder.h"

namespace mlir::qtensor {

/// The elements along one axis, at one position of all the others.
class Line {
public:
  Line(LinalgBuilder &b, int64_t rank, int64_t axis);

  /// Axes of size 1 broadcast.
  Value read(Value tensor, Value index) const;
  /// Returns the updated tensor.
  Value write(Value tensor, Value index, Value element) const;

  /// Returns `tensor`, of `type`, after `update` has had each line along
  /// `axis`.
  static Value updateEach(LinalgBuilder &b, Value tensor, QTensorType type,
                          int64_t axis,
                          function_ref<Value(const Line &, Value)> update);

private:
  SmallVector<Value> getIndices(Value tensor, Value index) const;

  LinalgBuilder &b;
  int64_t axis;
  Value zero;
  SmallVector<Value> position;
};

/// Emits an `scf.for` with a step of 1, and returns its first result.
Value emitCountingLoop(
    LinalgBuilder &b, OpFoldResult begin, OpFoldResult end, ValueRange initial,
    function_ref<SmallVector<Value>(Value index, ValueRange carried)> body);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_LINES_H
