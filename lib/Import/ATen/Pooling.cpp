//===- Pooling.cpp - Converters of pools and reductions -------------------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

/// Returns the sizes of the last `count` axes, or reports why they cannot be
/// pooled over.
static std::optional<Ints> getPooledSizes(Emitter &e, Value input,
                                          size_t count) {
  Ints shape = getTensorType(input).getShape();
  if (shape.size() >= count) {
    shape.erase(shape.begin(), shape.end() - count);
    if (!ShapedType::isDynamicShape(shape))
      return shape;
  }
  e.emitError() << "pooling needs " << count
                << " last axes of static size, but the shape is "
                << getTensorType(input).getAxes();
  return std::nullopt;
}

static WindowSteps getDenseSteps(const Ints &strides) {
  size_t count = strides.size();
  return {strides, Ints(count, 1), Ints(count, 0), Ints(count, 0)};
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
    int64_t slack = size + 2 * low - ((taps - 1) * dilation + 1);
    int64_t lastStart = llvm::divideCeilSigned(slack, stride) * stride;
    // A last window that would start in the padding is dropped.
    if (lastStart < size + low)
      high += lastStart - slack;
  }
  return steps;
}

template <size_t NumAxes>
static Value maxPool(Emitter &e, Value input, const Ints &kernel,
                     const Ints &strides, const Ints &padding,
                     const Ints &dilations, bool ceilMode) {
  std::optional<Ints> sizes = getPooledSizes(e, input, NumAxes);
  if (!sizes)
    return {};
  Ints window = Emitter::perAxis(kernel, NumAxes);
  return e.pool(
      PoolKind::Max, input, window,
      getSteps(*sizes, window, strides, padding, dilations, ceilMode));
}

/// Divides `sums` by `counts`, with one number if that will do.
static Value divideByCounts(Emitter &e, Value sums, const NDArray &counts) {
  std::optional<double> count = counts.getSplatValue();
  if (count == 1)
    return sums;
  return e.div(sums, count ? e.scalar(*count) : e.constant(counts));
}

template <size_t NumAxes>
static Value avgPool(Emitter &e, Value input, const Ints &kernel,
                     const Ints &strides, const Ints &padding, bool ceilMode,
                     bool countPadding, std::optional<double> divisor) {
  std::optional<Ints> sizes = getPooledSizes(e, input, NumAxes);
  if (!sizes)
    return {};
  Ints window = Emitter::perAxis(kernel, NumAxes);
  WindowSteps steps = getSteps(*sizes, window, strides, padding, {1}, ceilMode);
  Value sums = e.pool(PoolKind::Sum, input, window, steps);
  if (!sums)
    return {};

  Ints shape = getTensorType(sums).getShape();
  NDArray counts(ArrayRef(shape).take_back(NumAxes), 1);
  forEachIndex(counts.getShape(), [&](ArrayRef<int64_t> index) {
    for (auto [position, size, taps, stride, low] :
         llvm::zip_equal(index, *sizes, window, steps.strides, steps.padLow)) {
      // What `ceilMode` adds is never counted.
      int64_t margin = countPadding ? low : 0;
      int64_t start = position * stride - low;
      counts.at(index) *= static_cast<double>(
          std::min(start + taps, size + margin) - std::max(start, -margin));
    }
  });
  return divideByCounts(e, sums, divisor ? NDArray({}, *divisor) : counts);
}

//===----------------------------------------------------------------------===//
// Adaptive windows
//===----------------------------------------------------------------------===//

/// Returns the start and the length of one of `outputs` windows over `size`.
static std::pair<int64_t, int64_t>
getAdaptiveWindow(int64_t index, int64_t size, int64_t outputs) {
  int64_t start = index * size / outputs;
  return {start, llvm::divideCeilSigned((index + 1) * size, outputs) - start};
}

static Value adaptivePool(Emitter &e, PoolKind kind, Value input,
                          const Ints &outputs) {
  size_t numAxes = outputs.size();
  std::optional<Ints> sizes = getPooledSizes(e, input, numAxes);
  if (!sizes)
    return {};
  if (llvm::any_of(outputs, [](int64_t count) { return count < 1; }))
    return e.fail("an adaptive pool needs positive output sizes");

  // Axes that divide evenly take one ordinary pool.
  Ints window;
  for (auto [size, count] : llvm::zip_equal(*sizes, outputs))
    window.push_back(size % count == 0 ? size / count : 1);
  Value result = input;
  if (ShapedType::getNumElements(window) != 1)
    result = e.pool(kind, input, window, getDenseSteps(window));
  NDArray counts =
      NDArray::scalar(std::ssize(outputs),
                      static_cast<double>(ShapedType::getNumElements(window)));

  // Along each of the others, every window is cut out and pooled by itself.
  for (auto [index, size, count] : llvm::enumerate(*sizes, outputs)) {
    if (size % count == 0)
      continue;
    int64_t axis = getTensorType(input).getRank() - numAxes + index;
    SmallVector<Value> parts;
    SmallVector<double> lengths;
    for (int64_t position = 0; position < count; ++position) {
      auto [start, length] = getAdaptiveWindow(position, size, count);
      Ints part(numAxes, 1);
      part[index] = length;
      parts.push_back(e.pool(kind, e.slice(result, axis, start, length), part,
                             getDenseSteps(part)));
      lengths.push_back(static_cast<double>(length));
    }
    result = e.concat(parts, axis);
    counts = counts * NDArray::alongAxis(counts.getRank(), index, lengths);
  }
  return kind == PoolKind::Sum ? divideByCounts(e, result, counts) : result;
}

template <size_t NumAxes>
static Value adaptiveAvgPool(Emitter &e, Value input, const Ints &outputs) {
  return adaptivePool(e, PoolKind::Sum, input,
                      Emitter::perAxis(outputs, NumAxes));
}

template <size_t NumAxes>
static Argument adaptiveMaxPool(Emitter &e, Value input, const Ints &outputs) {
  Value values =
      adaptivePool(e, PoolKind::Max, input, Emitter::perAxis(outputs, NumAxes));
  if (!values)
    return Poison();
  return Sequence{Sequence::Kind::Tuple,
                  {pack(values), Opaque{"the indices of a max pool"}}};
}

//===----------------------------------------------------------------------===//
// Whole axes
//===----------------------------------------------------------------------===//

template <PoolKind Kind, bool IsMean>
static Value reduce(Emitter &e, Value input, const std::optional<Ints> &dims,
                    bool keepDims, std::monostate /*dtype*/) {
  QTensorType type = getTensorType(input);
  Ints axes = dims && !dims->empty()
                  ? *dims
                  : llvm::to_vector(llvm::seq(type.getRank()));
  Ints window(type.getRank(), 1);
  for (int64_t &axis : axes) {
    std::optional<int64_t> wrapped = e.wrapAxis(axis, type.getRank());
    if (!wrapped)
      return {};
    axis = *wrapped;
    if (!type.getSize(axis).isStatic()) {
      e.emitError() << "cannot reduce over the run-time size "
                    << type.getSize(axis);
      return {};
    }
    window[axis] = type.getSize(axis).getStatic();
  }
  Value result = e.pool(Kind, input, window, getDenseSteps(window));
  if (!keepDims)
    result = e.squeeze(result, axes);
  auto count = static_cast<double>(ShapedType::getNumElements(window));
  return IsMean ? divideByCounts(e, result, NDArray({}, count)) : result;
}

/// The overloads of `sum` and `mean` that take no axes have the dtype second.
template <bool IsMean>
static Value reduceAll(Emitter &e, Value input, std::monostate dtype,
                       std::monostate) {
  return reduce<PoolKind::Sum, IsMean>(e, input, std::nullopt, false, dtype);
}

template <size_t NumAxes>
static void addPools(ConverterTable &table) {
  std::string suffix = "_pool" + std::to_string(NumAxes) + "d";
  table.add({"aten::max" + suffix, "quantized::max" + suffix}, maxPool<NumAxes>,
            ResultKind::Selected);
  table.add({"aten::adaptive_max" + suffix}, adaptiveMaxPool<NumAxes>,
            ResultKind::Selected);
  table.add({"aten::avg" + suffix}, avgPool<NumAxes>, ResultKind::Rounded);
  table.add({"aten::adaptive_avg" + suffix}, adaptiveAvgPool<NumAxes>,
            ResultKind::Rounded);
}

void aten::addPoolingConverters(ConverterTable &table) {
  addPools<1>(table);
  addPools<2>(table);
  addPools<3>(table);
  table.add({"aten::amax"}, reduce<PoolKind::Max, false>, ResultKind::Selected);
  table.add({"aten::sum"}, reduceAll<false>);
  table.add({"aten::sum"}, reduce<PoolKind::Sum, false>);
  table.add({"aten::mean"}, reduceAll<true>, ResultKind::Rounded);
  table.add({"aten::mean"}, reduce<PoolKind::Sum, true>, ResultKind::Rounded);
}
