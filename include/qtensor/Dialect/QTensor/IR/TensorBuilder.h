//===- TensorBuilder.h - Build qtensor ops with inferred types --*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_TENSORBUILDER_H
#define QTENSOR_DIALECT_QTENSOR_IR_TENSORBUILDER_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/IR/Builders.h"

namespace mlir::qtensor {

using Ints = SmallVector<int64_t>;

/// How a window moves along each of its axes.
struct WindowSteps {
  Ints strides;
  Ints dilations;
  Ints padLow;
  Ints padHigh;

  /// Returns steps with no padding or dilation.
  static WindowSteps getDense(const Ints &strides) {
    size_t count = strides.size();
    return {strides, Ints(count, 1), Ints(count, 0), Ints(count, 0)};
  }
};

/// Emits the codes of `counts` steps of `eps`, in the narrowest signed type.
Value emitConstantCodes(ImplicitLocOpBuilder &builder, const TypedArray &counts,
                        EpsAttr eps);

/// A method that fails reports why and returns null, and one that is given null
/// returns it in silence, so a caller can chain calls and check the last.
///
/// A move keeps its input's element type, and follows its eps if that has been
/// inferred. Other results are f32, with their eps left open.
class TensorBuilder {
public:
  TensorBuilder(Location loc, Block *block, Block::iterator position)
      : builder(loc, block, position) {}
  TensorBuilder(Location loc, Block *block)
      : TensorBuilder(loc, block, block->end()) {}
  /// Builds in front of `op`, with its location.
  explicit TensorBuilder(Operation *op) : builder(op->getLoc(), op) {}

  virtual ~TensorBuilder() = default;

  Location getLoc() const { return builder.getLoc(); }
  MLIRContext *getContext() const { return builder.getContext(); }
  InFlightDiagnostic emitError() { return builder.emitError(); }
  /// Reports `message` and returns null.
  Value fail(const Twine &message);
  /// Checks that a list of `size` positions is one that we will make.
  bool verifyAxisSize(int64_t size);

  /// Returns the values of `counts` steps of `eps`, stored as integers.
  Value quantizedConstant(const TypedArray &counts, EpsAttr eps);
  Value quantizedConstant(const NDArray &counts, EpsAttr eps);
  /// Returns the codes of whole numbers, for `gather`.
  Value indices(const NDArray &positions);
  /// Returns `count` whole numbers from `start` on, along one of `rank` axes.
  Value iota(int64_t rank, int64_t axis, Size count, Size start = 0);
  Value dequantize(Value codes);

  /// Broadcasts from the last axis, as NumPy does.
  Value mul(Value lhs, Value rhs) { return broadcast<MulOp>(lhs, rhs); }
  /// Likewise, where `step` is a run-time factor of the eps.
  Value scale(Value counts, Value step) {
    return broadcast<ScaleOp>(counts, step);
  }

  Value conv(Value input, Value weight, const WindowSteps &steps,
             int64_t groups);
  Value contract(StringRef equation, Value lhs, Value rhs);
  Value pool(PoolKind kind, Value input, ArrayRef<int64_t> window,
             const WindowSteps &steps);

  Value reduce(PoolKind kind, Value input, ArrayRef<int64_t> axes);
  Value scan(Update update, Value input, int64_t axis);
  Value scatter(Update update, Value input, Value indices, Value source,
                int64_t axis);
  /// Returns the first `count` positions of a stable sort, as reals.
  Value argsort(Value input, int64_t axis, Size count, bool descends);

  Value reshape(Value input, ArrayRef<Size> sizes);
  /// Likewise, and gives the result the names of `axes`, if it is a new tensor.
  Value reshapeTo(Value input, ArrayRef<Axis> axes);
  /// Inserts `count` axes of size 1 in front of `axis`.
  Value unsqueeze(Value input, int64_t axis, int64_t count = 1);
  /// Removes `axes`, which have size 1.
  Value squeeze(Value input, ArrayRef<int64_t> axes);
  Value transpose(Value input, ArrayRef<int64_t> permutation);
  /// Moves one axis, and keeps the order of the rest.
  Value moveAxis(Value input, int64_t from, int64_t to);
  /// Replaces two axes of one size with their diagonal, where `first` was. It
  /// must come before `second`.
  Value diagonal(Value input, int64_t first, int64_t second);
  Value slice(Value input, int64_t axis, Size start, Size count,
              int64_t step = 1);
  Value concat(ArrayRef<Value> inputs, int64_t axis);
  Value broadcastTo(Value input, ArrayRef<Size> sizes);
  Value gather(Value input, Value indices, int64_t axis);
  /// Picks `positions` along `axis`.
  Value take(Value input, int64_t axis, ArrayRef<int64_t> positions);

  /// Creates an op whose result has `axes`.
  template <typename OpTy, typename... Args>
  Value createWithAxes(ArrayRef<Axis> axes, Args &&...args) {
    QTensorType type = getType(axes);
    return type ? finish(
                      OpTy::create(builder, type, std::forward<Args>(args)...),
                      SmallVector<Axis>(axes))
                : Value();
  }

  /// Creates an op that infers its axes, but reads some sizes from `hint`.
  template <typename OpTy, typename... Args>
  Value createFromHint(ArrayRef<Axis> hint, Args &&...args) {
    QTensorType type = getType(hint);
    if (!type)
      return {};
    auto op = OpTy::create(builder, type, std::forward<Args>(args)...);
    return finish(op, op.inferAxes());
  }

  /// Creates an op that infers its axes.
  template <typename OpTy, typename... Args>
  Value create(Args &&...args) {
    return createFromHint<OpTy>({}, std::forward<Args>(args)...);
  }

protected:
  /// Gives `operands` leading axes of size 1, until all have one rank.
  virtual bool alignOperands(MutableArrayRef<Value> operands);

  template <typename OpTy>
  Value broadcast(Value lhs, Value rhs) {
    std::array operands{lhs, rhs};
    return alignOperands(operands) ? create<OpTy>(operands[0], operands[1])
                                   : Value();
  }

  /// Returns null after reporting that `axes` are past the limits.
  QTensorType getType(ArrayRef<Axis> axes);

  ImplicitLocOpBuilder builder;

private:
  Value codes(const TypedArray &counts, EpsAttr eps);
  /// Gives a new op its type and verifies it, or else erases it.
  Value finish(Operation *op, const FailureOr<SmallVector<Axis>> &axes);
};

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_TENSORBUILDER_H
