//===- Spline.h - A real function, in integers ------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_SPLINE_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_SPLINE_H

#include "SplineFit.h"
#include "TensorMap.h"

namespace mlir::qtensor {

/// Computes a function of each element with gathers, products and rescales. A
/// result's form has a bound on its error. There is none if the function is not
/// finite, or not smooth enough.
class FunctionEmitter {
public:
  FunctionEmitter(ImplicitLocOpBuilder &builder, ArrayRef<Axis> axes)
      : builder(builder), axes(axes),
        rescaler(builder, axes, /*avoidsFloat=*/true, kInnerTolerance) {}

  /// Whether a value for each point of `grid` takes less room than a spline.
  static bool suitsTable(Grid grid) {
    return grid && grid.eps.getPerTensorStep() && grid.range.getCount() <= 512;
  }
  MaybeForm emitTable(RealFunction function, Value codes);
  MaybeForm emitSpline(RealFunction function, const AffineForm &input);

private:
  NDArray number(double value) const {
    return NDArray::scalar(std::ssize(axes), value);
  }
  /// Returns the codes of the floor of `position`, from 0 to below `count`.
  Value emitIndex(const AffineForm &position, int64_t count);
  /// Looks `index` up among `values`, which are rounded to `step`.
  AffineForm emitGather(ArrayRef<double> values, double step, Value index);
  /// Each form must be just some codes.
  AffineForm emitProduct(const AffineForm &lhs, const AffineForm &rhs);
  MaybeForm emitPieces(const SplineFit &fit, const AffineForm &input);
  MaybeForm emitByOctaves(RealFunction function, const AffineForm &input);

  ImplicitLocOpBuilder &builder;
  ArrayRef<Axis> axes;
  Rescaler rescaler;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_SPLINE_H
