//===- Pooling.cpp - Converters of pools ----------------------------------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

/// The positions along one axis that each output pools, all of one length.
using Windows = SmallVector<Ints>;

/// Pairs `maxima` with the flat position of the first maximum in each window.
static Argument withIndices(Emitter &e, Value maxima, Value input,
                            ArrayRef<int64_t> sizes,
                            ArrayRef<Windows> windows) {
  // Each window's elements are gathered side by side, along a last axis.
  int64_t numAxes = std::ssize(sizes);
  int64_t first = getTensorType(input).getRank() - numAxes;
  SmallVector<Size> split = getTensorType(input).getSizes();
  split.truncate(first);
  Ints order = llvm::to_vector(llvm::seq(first)), inner, shape(first, 1);
  for (auto [index, own] : llvm::enumerate(windows)) {
    Ints positions;
    for (const Ints &window : own)
      llvm::append_range(positions, window);
    input = e.take(input, first + static_cast<int64_t>(index), positions);
    order.push_back(std::ssize(split));
    inner.push_back(std::ssize(split) + 1);
    split.append({std::ssize(own), std::ssize(own.front())});
    shape.push_back(std::ssize(own));
  }
  llvm::append_range(order, inner);
  for (const Windows &own : windows)
    shape.push_back(std::ssize(own.front()));

  NDArray positions(shape);
  forEachIndex(shape, [&](ArrayRef<int64_t> at) {
    int64_t flat = 0;
    for (int64_t axis : llvm::seq(numAxes))
      flat = flat * sizes[axis] +
             windows[axis][at[first + axis]][at[first + numAxes + axis]];
    positions.at(at) = static_cast<double>(flat);
  });
  int64_t length =
      ShapedType::getNumElements(ArrayRef(shape).take_back(numAxes));
  int64_t last = first + numAxes;
  shape.truncate(last);
  shape.push_back(length);
  SmallVector<Size> rows = getTensorType(maxima).getSizes();
  rows.push_back(length);
  Real x{&e, e.reshape(e.transpose(e.reshape(input, split), order), rows)};
  // Unlike `argmax`, a pool takes the last of several NaNs.
  std::optional<Reduction> window = Reduction::over(e, x.value, Ints{last});
  if (!window)
    return Poison();
  Value places = x.with(emitArgmax(e, x.value, last))
                     .max(window->max(x.isNaN() * window->getPositions(x)))
                     .value;
  Value indices =
      e.gather(e.dequantize(e.indices(positions.reshape(shape))), places, last);
  return packTuple(
      {pack(maxima), pack(Typed{e.squeeze(indices, last), Dtype::Int64})});
}

static Argument withoutIndices(Value maxima) {
  return packTuple(
      {pack(maxima), Opaque{"the indices of a pool along a run-time size"}});
}

//===----------------------------------------------------------------------===//
// Fixed windows
//===----------------------------------------------------------------------===//

/// Turns PyTorch's description of a pool into ours, where `ceilMode` is extra
/// padding at the high end. Values that the op will reject pass through.
static WindowSteps getSteps(ArrayRef<int64_t> sizes, const Ints &window,
                            const Ints &strides, const Ints &padding,
                            const Ints &dilations, bool ceilMode) {
  size_t count = sizes.size();
  WindowSteps steps{strides.empty() ? window : Emitter::perAxis(strides, count),
                    Emitter::perAxis(dilations, count),
                    Emitter::perAxis(padding, count),
                    Emitter::perAxis(padding, count)};
  if (!ceilMode)
    return steps;
  for (auto [size, taps, stride, dilation, low, high] :
       llvm::zip(sizes, window, steps.strides, steps.dilations, steps.padLow,
                 steps.padHigh)) {
    if (stride < 1)
      continue;
    // A last window that would start in the padding is dropped.
    int64_t extent = (taps - 1) * dilation + 1;
    if (ShapedType::isDynamic(size)) {
      high += std::min(stride, extent - low) - 1;
      continue;
    }
    int64_t slack = size + 2 * low - extent;
    int64_t lastStart = llvm::divideCeilSigned(slack, stride) * stride;
    if (lastStart < size + low)
      high += lastStart - slack;
  }
  return steps;
}

template <size_t NumAxes>
static Value maxPool(Emitter &e, Value input, const Ints &kernel,
                     const Ints &strides, const Ints &padding,
                     const Ints &dilations, bool ceilMode) {
  std::optional<Ints> sizes = getLastSizes(e, input, NumAxes);
  if (!sizes)
    return {};
  Ints window = Emitter::perAxis(kernel, NumAxes);
  return e.pool(
      PoolKind::Max, input, window,
      getSteps(*sizes, window, strides, padding, dilations, ceilMode));
}

template <size_t NumAxes>
static Argument maxPoolWithIndices(Emitter &e, Value input, const Ints &kernel,
                                   const Ints &strides, const Ints &padding,
                                   const Ints &dilations, bool ceilMode) {
  Value maxima =
      maxPool<NumAxes>(e, input, kernel, strides, padding, dilations, ceilMode);
  if (!maxima)
    return Poison();
  if (ShapedType::isDynamicShape(*getLastSizes(e, input, NumAxes)))
    return withoutIndices(maxima);
  auto pool = maxima.getDefiningOp<PoolOp>();
  Ints sizes = *getLastSizes(e, input, pool.getWindow().size());
  Ints outputs = *getLastSizes(e, maxima, sizes.size());
  SmallVector<Windows> windows;
  for (auto [size, count, taps, stride, dilation, low] :
       llvm::zip(sizes, outputs, pool.getWindow(), pool.getStrides(),
                 pool.getDilations(), pool.getPadLow())) {
    for (auto [index, window] : llvm::enumerate(windows.emplace_back(count))) {
      for (int64_t tap : llvm::seq(taps))
        if (int64_t position =
                static_cast<int64_t>(index) * stride + tap * dilation - low;
            0 <= position && position < size)
          window.push_back(position);
      // In place of its padding, a window repeats an element.
      window.resize(taps, window.empty() ? 0 : int64_t{window.back()});
    }
  }
  return withIndices(e, maxima, input, sizes, windows);
}

template <size_t NumAxes>
static Value avgPool(Emitter &e, Value input, const Ints &kernel,
                     const Ints &strides, const Ints &padding, bool ceilMode,
                     bool countPadding, std::optional<double> divisor) {
  std::optional<Ints> sizes = getLastSizes(e, input, NumAxes);
  if (!sizes)
    return {};
  Ints window = Emitter::perAxis(kernel, NumAxes);
  WindowSteps steps = getSteps(*sizes, window, strides, padding, {1}, ceilMode);
  if (divisor)
    return (Real{&e, e.pool(PoolKind::Sum, input, window, steps)} / *divisor)
        .value;
  return emitAveragePool(e, input, window, steps, countPadding);
}

/// Unlike in an adaptive pool, the rounding depends on the input's layout.
template <size_t NumAxes>
static std::optional<Argument> quantizedAvgPool(Emitter &e,
                                                ArrayRef<Argument> arguments) {
  Quantized input;
  Ints kernel, strides, padding;
  bool ceilMode = false, countPadding = false;
  std::optional<double> divisor;
  if (!unpackAll(e, arguments, input, kernel, strides, padding, ceilMode,
                 countPadding, divisor))
    return std::nullopt;
  Value means = avgPool<NumAxes>(e, input.value, kernel, strides, padding,
                                 ceilMode, countPadding, divisor);
  return pack(
      requantize(e, means, input, getFormulaForLayout(arguments.front())));
}

//===----------------------------------------------------------------------===//
// Adaptive windows
//===----------------------------------------------------------------------===//

template <size_t NumAxes>
static Value adaptiveAvgPool(Emitter &e, Value input, const Ints &outputs) {
  return emitAdaptivePool(e, PoolKind::Sum, input,
                          Emitter::perAxis(outputs, NumAxes));
}

template <size_t NumAxes>
static Argument adaptiveMaxPool(Emitter &e, Value input, const Ints &counts) {
  Ints outputs = Emitter::perAxis(counts, NumAxes);
  Value maxima = emitAdaptivePool(e, PoolKind::Max, input, outputs);
  if (!maxima)
    return Poison();
  Ints sizes = *getLastSizes(e, input, outputs.size());
  if (ShapedType::isDynamicShape(sizes))
    return withoutIndices(maxima);
  SmallVector<Windows> windows;
  for (auto [size, count] : llvm::zip_equal(sizes, outputs)) {
    // A short window repeats its last element, which cannot be a first maximum.
    int64_t longest = llvm::divideCeilSigned(size, count) + (size % count != 0);
    for (auto [index, window] : llvm::enumerate(windows.emplace_back(count))) {
      auto [start, length] =
          getAdaptiveWindow(static_cast<int64_t>(index), size, count);
      for (int64_t tap : llvm::seq(longest))
        window.push_back(start + std::min(tap, length - 1));
    }
  }
  return withIndices(e, maxima, input, sizes, windows);
}

template <size_t NumAxes>
static void addPools(ConverterTable &table) {
  std::string suffix = "_pool" + std::to_string(NumAxes) + "d";
  table.add({"aten::max" + suffix, "quantized::max" + suffix}, maxPool<NumAxes>,
            ResultKind::Selected);
  table.add({"aten::max" + suffix + "_with_indices"},
            maxPoolWithIndices<NumAxes>, ResultKind::Selected);
  table.add({"aten::adaptive_max" + suffix}, adaptiveMaxPool<NumAxes>,
            ResultKind::Selected);
  table.add({"aten::avg" + suffix},
            {ResultKind::Independent, quantizedAvgPool<NumAxes>});
  table.add({"aten::avg" + suffix}, avgPool<NumAxes>, ResultKind::Interpolated);
  table.add({"aten::adaptive_avg" + suffix, "aten::_adaptive_avg" + suffix},
            adaptiveAvgPool<NumAxes>, ResultKind::Interpolated);
}

void aten::addPoolingConverters(ConverterTable &table) {
  table.startGroup("Pools");
  addPools<1>(table);
  addPools<2>(table);
  addPools<3>(table);
}
