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

/// Likewise, with a scale of any sign and a zero point for each block.
/// `numBlocks` divide the sizes of `codes`.
Value emitDequantizedBlocks(Emitter &emitter, const TypedArray &codes,
                            ArrayRef<int64_t> numBlocks, const NDArray &scales,
                            const std::optional<NDArray> &zeroPoints = {});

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
  int64_t axis;
  Size inputs, outputs;
  /// The number of outputs for each input, or 0 if the sizes give it.
  double factor = 0;
  bool alignsCorners = false;

  bool isStatic() const { return inputs.isStatic() && outputs.isStatic(); }
  bool keepsSize() const { return outputs == inputs; }
  /// Returns the distance between two outputs, in inputs. It must be static.
  double getPitch() const;
  /// Computes at run time, in f32, where each output lies among the inputs of a
  /// tensor of `rank` axes. An element's position is `centre` past its index.
  Real emitPositions(Emitter &emitter, int64_t rank, double centre) const;
};

Value emitInterpolation(Emitter &emitter, Value input,
                        ArrayRef<Stretch> stretches, bool isCubic);

//===----------------------------------------------------------------------===//
// Recurrent layers
//===----------------------------------------------------------------------===//

enum class Cell : uint8_t { LSTM, GRU, Tanh, ReLU };

/// One of a cell's linear layers.
struct CellLinear {
  Value weight;
  std::optional<Value> bias = {};
  /// What quantizes its input at run time, if anything does.
  std::function<Value(Emitter &, Value)> quantize = {};

  Value emit(Emitter &emitter, Value input) const;
};

/// Gates are in PyTorch's order. The state is `h`, and for an LSTM also `c`.
struct Recurrence {
  Cell cell;
  CellLinear fromInput, fromState;
  /// What an LSTM may narrow `h` with.
  std::optional<CellLinear> projection = {};

  /// Returns the state after `input`, whose features are its last axis.
  SmallVector<Value> emitStep(Emitter &emitter, Value input,
                              ValueRange state) const;
  /// Loops over axis 0 of `inputs`, and updates `state`. Returns each `h`.
  Value emitLoop(Emitter &emitter, Value inputs, SmallVectorImpl<Value> &state,
                 bool isReversed) const;
};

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
