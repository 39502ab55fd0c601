//===- Emitter.h - Build qtensor ops the way PyTorch means them -*- C++ -*-===//

#ifndef QTENSOR_LIB_IMPORT_ATEN_EMITTER_H
#define QTENSOR_LIB_IMPORT_ATEN_EMITTER_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/IR/Builders.h"

namespace mlir::qtensor::aten {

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

struct StaticAxis {
  int64_t index;
  int64_t size;
};

/// Builds f32 ops with inferred types. A method that fails reports why and
/// returns null, and one that is given null returns it in silence, so a
/// converter can chain calls and let its caller check the last.
class Emitter {
public:
  Emitter(Location loc, Block *block, Block::iterator position)
      : builder(loc, block, position) {}
  Emitter(Location loc, Block *block) : Emitter(loc, block, block->end()) {}

  Location getLoc() const { return builder.getLoc(); }
  /// Returns null if the block is empty.
  Operation *getLastOp() const {
    Block *block = builder.getBlock();
    return block->empty() ? nullptr : &block->back();
  }
  MLIRContext *getContext() const { return builder.getContext(); }
  InFlightDiagnostic emitError() { return builder.emitError(); }
  /// Reports `message` and returns null.
  Value fail(const Twine &message);

  /// Resolves a negative axis, or reports one that is out of range.
  std::optional<int64_t> wrapAxis(int64_t axis, int64_t rank);
  /// Likewise, and reports a run-time size, which one cannot `verb`.
  std::optional<StaticAxis> getStaticAxis(Value input, int64_t dim,
                                          StringRef verb);
  /// Checks that a list of `size` positions is one that we will make.
  bool verifyAxisSize(int64_t size);
  /// Repeats a single number for each of `count` axes, as PyTorch does.
  static Ints perAxis(const Ints &values, size_t count);

  Value constant(const NDArray &values);
  Value scalar(double value) { return constant(NDArray({}, value)); }
  /// Returns the values of `counts` steps of `eps`, stored as integers.
  Value quantizedConstant(const NDArray &counts, EpsAttr eps);
  /// Returns the codes of whole numbers, for `gather`.
  Value indices(const NDArray &positions);
  /// Returns `count` whole numbers from `start` on, along one of `rank` axes.
  Value iota(int64_t rank, int64_t axis, int64_t count, int64_t start = 0);
  Value quantize(Value input, QuantizerAttr quantizer);
  Value dequantize(Value codes);
  /// Stores whole numbers, which lie in `range`, as integers of `elementType`.
  Value encode(Value input, Type elementType, Interval range);
  Value dropEps(Value input);

  /// These broadcast from the last axis, as NumPy does.
  Value add(Value lhs, Value rhs) { return broadcast<AddOp>(lhs, rhs); }
  Value mul(Value lhs, Value rhs) { return broadcast<MulOp>(lhs, rhs); }
  Value div(Value lhs, Value rhs) { return broadcast<DivOp>(lhs, rhs); }
  Value sub(Value lhs, Value rhs) { return add(lhs, neg(rhs)); }
  Value maximum(Value lhs, Value rhs) { return broadcast<MaximumOp>(lhs, rhs); }
  Value minimum(Value lhs, Value rhs) { return broadcast<MinimumOp>(lhs, rhs); }
  Value compare(Relation relation, Value lhs, Value rhs);
  Value select(Value condition, Value ifTrue, Value ifFalse);

  Value neg(Value input);
  Value abs(Value input) { return relu(maximum(input, neg(input))); }
  Value round(Rounding rounding, Value input);
  Value apply(Function function, Value input);
  Value clamp(Value input, std::optional<double> min,
              std::optional<double> max);
  Value relu(Value input) { return clamp(input, 0, std::nullopt); }

  Value conv(Value input, Value weight, const WindowSteps &steps,
             int64_t groups);
  Value contract(StringRef equation, Value lhs, Value rhs);
  Value pool(PoolKind kind, Value input, ArrayRef<int64_t> window,
             const WindowSteps &steps);

  Value reshape(Value input, ArrayRef<Size> sizes);
  /// Inserts `count` axes of size 1 in front of `axis`.
  Value unsqueeze(Value input, int64_t axis, int64_t count = 1);
  /// Removes `axes`, which have size 1.
  Value squeeze(Value input, ArrayRef<int64_t> axes);
  Value transpose(Value input, ArrayRef<int64_t> permutation);
  Value slice(Value input, int64_t axis, int64_t start, int64_t count,
              int64_t step = 1);
  Value concat(ArrayRef<Value> inputs, int64_t axis);
  Value broadcastTo(Value input, ArrayRef<Size> sizes);
  Value gather(Value input, Value indices, int64_t axis);
  /// Picks `positions` along `axis`.
  Value take(Value input, int64_t axis, ArrayRef<int64_t> positions);

  /// The body of the loop is left for another emitter to fill, and to end.
  WhileOp startLoop(Value condition, ValueRange initial);
  void endLoop(Value condition, ValueRange next);

private:
  /// Gives `operands` leading axes of size 1, until all have one rank.
  bool alignRanks(MutableArrayRef<Value> operands);

  template <typename OpTy>
  Value broadcast(Value lhs, Value rhs) {
    std::array operands{lhs, rhs};
    return alignRanks(operands) ? create<OpTy>(operands[0], operands[1])
                                : Value();
  }

  template <typename OpTy, typename... Args>
  Value create(Args &&...args) {
    return inferType(OpTy::create(builder,
                                  QTensorType::get({}, builder.getF32Type()),
                                  std::forward<Args>(args)...));
  }

  Value codes(const NDArray &counts, EpsAttr eps);
  QTensorType getType(ArrayRef<Axis> axes);
  Value inferType(InferAxesOpInterface op);
  Value verifyOrErase(Operation *op);

  ImplicitLocOpBuilder builder;
};

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_ATEN_EMITTER_H
