//===- GridBuilder.h - Build ops whose grids are inferred -------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_GRIDBUILDER_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_GRIDBUILDER_H

#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"

namespace mlir::qtensor {

/// Builds elementwise ops where grids are known already. Each result gets the
/// grid of its op's law.
class GridBuilder : public TensorBuilder {
public:
  using TensorBuilder::TensorBuilder;

  /// Gives `value` the grid of its law, whatever it had.
  static Value infer(Value value) {
    setGrid(value, applyEpsLaw(value.getDefiningOp()));
    return value;
  }

  template <typename OpTy, typename... Args>
  Value emit(Args &&...args) {
    return infer(create<OpTy>(std::forward<Args>(args)...));
  }

  /// Returns `values`, rounded to f32, with no eps.
  Value floats(const NDArray &values) {
    return ConstantOp::create(builder, values, builder.getF32Type(),
                              Grid::none());
  }
  /// Returns `values`, exactly, with eps 1.
  Value integers(const NDArray &values) {
    return infer(dequantize(indices(values)));
  }
  /// Returns an f32 with as many axes as `like`.
  Value number(Value like, double value) {
    return floats(NDArray::scalar(getTensorType(like).getRank(), value));
  }

  Value negate(Value input) { return emit<MulOp>(input, number(input, -1)); }
  Value isAbove(Value lhs, Value rhs) {
    return emit<CompareOp>(Relation::Greater, lhs, rhs);
  }
  Value isAtLeast(Value lhs, Value rhs) {
    return emit<CompareOp>(Relation::GreaterOrEqual, lhs, rhs);
  }
  /// Gives eps 1 to whole numbers. One outside of `range` goes to its nearer
  /// end, and NaN to the lower.
  Value encode(Value input, Interval range) {
    Grid grid = Grid::get(EpsAttr::getPerTensor(getContext(), 1), range);
    auto type = QTensorType::get(getTensorType(input).getAxes(),
                                 range.getSignedType(getContext()), grid);
    return emit<DequantizeOp>(
        EncodeOp::create(builder, type, input).getResult());
  }

  void failIf(Value flags, StringRef message) {
    FailIfOp::create(builder, flags, message);
  }
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_GRIDBUILDER_H
