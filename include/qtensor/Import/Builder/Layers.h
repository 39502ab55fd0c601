//===- Layers.h - The layers that front ends share --------------*- C++ -*-===//
//
// Channels are axis 1, and windows move along the last axes. Each function
// returns null after it has reported an error.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_IMPORT_BUILDER_LAYERS_H
#define QTENSOR_IMPORT_BUILDER_LAYERS_H

#include "qtensor/Import/Builder/Reduction.h"

namespace mlir::qtensor {

//===----------------------------------------------------------------------===//
// Quantizers
//===----------------------------------------------------------------------===//

QuantizerAttr getQuantizer(Emitter &emitter, Formula formula,
                           const NDArray &scales, const NDArray &zeroPoints,
                           std::optional<int64_t> axis, Interval codes);

/// Returns the counts of steps, in a type that holds them.
TypedArray subtractZeroPoints(const TypedArray &codes,
                              const NDArray &zeroPoints);

/// Returns the values that constant `codes` of `quantizer` stand for.
Value emitDequantized(Emitter &emitter, const TypedArray &codes,
                      QuantizerAttr quantizer);

//===----------------------------------------------------------------------===//
// Convolutions and matmuls
//===----------------------------------------------------------------------===//

/// The input may lack its batch axis, and one step may stand for all axes.
Value emitConvolution(Emitter &emitter, Value input, Value weight,
                      std::optional<Value> bias, WindowSteps steps,
                      int64_t groups);
/// Likewise. The weight is `[inputs, outputs / groups, taps...]`.
Value emitTransposedConvolution(Emitter &emitter, Value input, Value weight,
                                std::optional<Value> bias, const Ints &strides,
                                const Ints &padding, const Ints &outputPadding,
                                int64_t groups, const Ints &dilations);
/// The weight is `[outputs, inputs]`.
Value emitLinear(Emitter &emitter, Value input, Value weight,
                 std::optional<Value> bias);
/// Takes vectors too, and broadcasts batch axes, as NumPy does.
Value emitMatmul(Emitter &emitter, Value lhs, Value rhs);

//===----------------------------------------------------------------------===//
// Pools and resizes
//===----------------------------------------------------------------------===//

/// Returns the sizes of the last `count` axes, with `ShapedType::kDynamic` for
/// run-time ones.
std::optional<Ints> getLastSizes(Emitter &emitter, Value input, size_t count);

/// With `countPadding`, padding is among the terms that a mean is taken of.
Value emitAveragePool(Emitter &emitter, Value input, const Ints &window,
                      const WindowSteps &steps, bool countPadding);

/// Returns the start and the length of one of `outputs` windows over `size`.
std::pair<int64_t, int64_t> getAdaptiveWindow(int64_t index, int64_t size,
                                              int64_t outputs);
/// Takes the maximum of each such window, or for `Sum` the mean.
Value emitAdaptivePool(Emitter &emitter, PoolKind kind, Value input,
                       const Ints &outputs);

/// How one axis is resized.
struct Stretch {
  StaticAxis axis;
  int64_t outputs;
  /// The distance between two outputs, in inputs.
  double pitch;

  bool keepsSize() const { return outputs == axis.size; }
};

Value emitInterpolation(Emitter &emitter, Value input,
                        ArrayRef<Stretch> stretches, bool isCubic,
                        bool alignsCorners);

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

/// Applies `gamma` and `beta`, which lack the last `numMissing` axes.
Value emitScaleAndShift(Real x, std::optional<Value> gamma,
                        std::optional<Value> beta, int64_t numMissing = 0);

Value emitBatchNorm(Emitter &emitter, Value input,
                    const std::optional<NDArray> &gamma,
                    const std::optional<NDArray> &beta, const NDArray &mean,
                    const NDArray &variance, double epsilon);
/// These two normalize over the last `numAxes` axes.
Value emitLayerNorm(Real x, int64_t numAxes, std::optional<Value> gamma,
                    std::optional<Value> beta, double epsilon);
Value emitRMSNorm(Real x, int64_t numAxes, std::optional<Value> gamma,
                  double epsilon);
Value emitGroupNorm(Real x, int64_t groups, std::optional<Value> gamma,
                    std::optional<Value> beta, double epsilon);
Value emitInstanceNorm(Real x, std::optional<Value> gamma,
                       std::optional<Value> beta, double epsilon);

Value emitSoftmax(Real x, int64_t axis, bool isLog);
/// The powers in a softmax over `along`, and their sum. A row of minus infinity
/// has powers of 0, and the sum 1.
std::pair<Real, Real> emitSafePowers(const Reduction &along, Real x);

} // namespace mlir::qtensor

#endif // QTENSOR_IMPORT_BUILDER_LAYERS_H
