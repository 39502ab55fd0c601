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
};

/// Builds f32 ops with inferred types. A method that fails reports why and
/// returns null, and one that is given null returns it in silence, so a
/// converter can chain calls and let its caller check the last.
class Emitter {
public:
  Emitter(Location loc, Block *block) : builder(loc, block, block->end()) {}

  MLIRContext *getContext() const { return builder.getContext(); }
  InFlightDiagnostic emitError() { return builder.emitError(); }
  /// Reports `message` and returns null.
  Value fail(const Twine &message);

  /// Resolves a negative axis, or reports one that is out of range.
  std::optional<int64_t> wrapAxis(int64_t axis, int64_t rank);
  /// Repeats a single number for each of `count` axes, as PyTorch does.
  static Ints perAxis(const Ints &values, size_t count);

  Value constant(const NDArray &values);
  Value scalar(double value) { return constant(NDArray({}, value)); }
  /// Returns the values of `counts` steps of `eps`, stored as integers.
  Value quantizedConstant(const NDArray &counts, EpsAttr eps);
  Value quantize(Value input, QuantizerAttr quantizer);

  /// These broadcast from the last axis, as NumPy does.
  Value add(Value lhs, Value rhs) { return broadcast<AddOp>(lhs, rhs); }
  Value mul(Value lhs, Value rhs) { return broadcast<MulOp>(lhs, rhs); }
  Value div(Value lhs, Value rhs) { return broadcast<DivOp>(lhs, rhs); }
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

private:
  template <typename OpTy>
  Value broadcast(Value lhs, Value rhs) {
    if (!lhs || !rhs)
      return {};
    int64_t excess =
        getTensorType(lhs).getRank() - getTensorType(rhs).getRank();
    lhs = unsqueeze(lhs, 0, std::max<int64_t>(-excess, 0));
    rhs = unsqueeze(rhs, 0, std::max<int64_t>(excess, 0));
    return lhs && rhs ? create<OpTy>(lhs, rhs) : Value();
  }

  template <typename OpTy, typename... Args>
  Value create(Args &&...args) {
    return inferType(OpTy::create(builder,
                                  QTensorType::get({}, builder.getF32Type()),
                                  std::forward<Args>(args)...));
  }

  QTensorType getType(ArrayRef<Axis> axes);
  Value inferType(InferAxesOpInterface op);
  Value verifyOrErase(Operation *op);

  ImplicitLocOpBuilder builder;
};

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_ATEN_EMITTER_H
