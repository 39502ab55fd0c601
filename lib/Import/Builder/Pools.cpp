//===- Pools.cpp - Average and adaptive pools -----------------------------===//

#include "qtensor/Import/Builder/Layers.h"

using namespace mlir;
using namespace mlir::qtensor;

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

std::optional<Ints> qtensor::getLastSizes(Emitter &e, Value input,
                                          size_t count) {
  Ints shape = getTensorType(input).getShape();
  return shape.size() < count ? getPooledSizes(e, input, count)
                              : Ints(ArrayRef(shape).take_back(count));
}

/// Divides `sums` by `counts`, with one number if that will do.
static Value divideByCounts(Emitter &e, Value sums, const NDArray &counts) {
  std::optional<double> count = counts.getSplatValue();
  if (count == 1)
    return sums;
  return e.div(sums, count ? e.scalar(*count) : e.constant(counts));
}

/// Divides by the number of terms in each window, along run-time sizes.
static Value divideByRunTimeCounts(Emitter &e, PoolOp sums, bool countPadding) {
  ArrayRef<int64_t> window = sums.getWindow(), low = sums.getPadLow();
  if (!sums.getDimRule()->isPadded() ||
      (countPadding && low == sums.getPadHigh()))
    return divideByCounts(
        e, sums,
        NDArray({}, static_cast<double>(ShapedType::getNumElements(window))));
  // The same pool counts them, over ones that include any padding that counts.
  SmallVector<Size> sizes(ArrayRef<Size>(sums.getInput().getType().getSizes())
                              .take_back(window.size()));
  WindowSteps steps{Ints(sums.getStrides()), Ints(sums.getDilations()),
                    Ints(low), Ints(sums.getPadHigh())};
  if (countPadding) {
    for (auto [size, before, after] :
         llvm::zip_equal(sizes, steps.padLow, steps.padHigh)) {
      size = size + 2 * before;
      after -= std::exchange(before, 0);
    }
  }
  return e.div(sums, e.pool(PoolKind::Sum, e.broadcastTo(e.scalar(1), sizes),
                            window, steps));
}

Value qtensor::emitAveragePool(Emitter &e, Value input, const Ints &window,
                               const WindowSteps &steps, bool countPadding) {
  Value sums = e.pool(PoolKind::Sum, input, window, steps);
  if (!sums)
    return {};

  Ints sizes = *getLastSizes(e, input, window.size());
  if (ShapedType::isDynamicShape(sizes))
    return divideByRunTimeCounts(e, sums.getDefiningOp<PoolOp>(), countPadding);
  Ints shape = getTensorType(sums).getShape();
  NDArray counts(ArrayRef(shape).take_back(window.size()), 1);
  forEachIndex(counts.getShape(), [&](ArrayRef<int64_t> index) {
    for (auto [position, size, taps, stride, low] :
         llvm::zip_equal(index, sizes, window, steps.strides, steps.padLow)) {
      // Padding at the high end counts only as far as that at the low end.
      int64_t margin = countPadding ? low : 0;
      int64_t start = position * stride - low;
      counts.at(index) *= static_cast<double>(
          std::min(start + taps, size + margin) - std::max(start, -margin));
    }
  });
  return divideByCounts(e, sums, counts);
}

std::pair<int64_t, int64_t>
qtensor::getAdaptiveWindow(int64_t index, int64_t size, int64_t outputs) {
  int64_t start = index * size / outputs;
  return {start, llvm::divideCeilSigned((index + 1) * size, outputs) - start};
}

Value qtensor::emitAdaptivePool(Emitter &e, PoolKind kind, Value input,
                                const Ints &outputs) {
  size_t numAxes = outputs.size();
  std::optional<Ints> last = getLastSizes(e, input, numAxes);
  if (!last)
    return {};
  if (ShapedType::isDynamicShape(*last) &&
      llvm::all_of(outputs, [](int64_t count) { return count == 1; })) {
    Reduction all = *Reduction::over(
        e, input, llvm::to_vector(llvm::seq<int64_t>(-std::ssize(outputs), 0)));
    return (kind == PoolKind::Sum ? all.mean({&e, input})
                                  : all.max({&e, input}))
        .value;
  }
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
    result = e.pool(kind, input, window, WindowSteps::getDense(window));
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
                             WindowSteps::getDense(part)));
      lengths.push_back(static_cast<double>(length));
    }
    result = e.concat(parts, axis);
    counts = counts * NDArray::alongAxis(counts.getRank(), index, lengths);
  }
  return kind == PoolKind::Sum ? divideByCounts(e, result, counts) : result;
}
