//===- Scans.cpp - Converters of running results, and products ------------===//

#include "Converter.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

/// Pools each element with all those in front of it.
static Value poolPrefixes(Emitter &e, PoolKind kind, StaticAxis axis,
                          Value input) {
  Ints window(getTensorType(input).getRank(), 1);
  auto steps = WindowSteps::getDense(window);
  window[axis.index] = axis.size;
  steps.padLow[axis.index] = axis.size - 1;
  return e.pool(kind, input, window, steps);
}

/// No window has a run-time size, so each sum masks the terms behind its own.
/// The terms' axis is never the last, which keeps their order.
static Value sumPrefixes(Emitter &e, int64_t axis, Value input) {
  QTensorType type = getTensorType(input);
  Size size = type.getSize(axis);
  if (size.isStatic())
    return poolPrefixes(e, PoolKind::Sum, {axis, size.getStatic()}, input);
  Value isTerm = e.unsqueeze(emitTriangle(e, size, size, 0, /*isLower=*/false),
                             2, type.getRank() - 1 - axis);
  Value terms = e.select(isTerm, e.unsqueeze(input, axis + 1), e.scalar(0));
  return e.squeeze(e.reduce(PoolKind::Sum, terms, axis), axis);
}

static Typed cumsum(Emitter &e, Typed input, int64_t dim,
                    std::optional<Dtype> dtype) {
  input = prepareSum(e, input, dtype);
  std::optional<Reduction> along = Reduction::over(e, input.value, Ints{dim});
  if (!along)
    return {};
  Value sums = sumPrefixes(e, along->axes.front(), input.value);
  return {wrapAround(e, sums, input.dtype), input.dtype};
}

/// The index is that of the last element so far that was the extreme, or NaN.
template <bool IsMax>
static Argument runningExtreme(Emitter &e, Value input, int64_t dim) {
  std::optional<StaticAxis> along = e.getStaticAxis(input, dim, "scan");
  if (!along)
    return Poison();
  auto runningMax = [&](Real y) {
    return y.with(poolPrefixes(e, PoolKind::Max, *along, y.value));
  };
  Real x{&e, input};
  Real values = IsMax ? runningMax(x) : -runningMax(-x);
  Real positions =
      x.with(e.iota(getTensorType(input).getRank(), along->index, along->size));
  Real indices = runningMax((x == values).max(x.isNaN()) * positions);
  return packTuple({pack(values), pack(Typed{indices.value, Dtype::Int64})});
}

/// Each round doubles the number of elements that a result takes in.
Real aten::emitScan(Real x, StaticAxis axis,
                    function_ref<Real(Real, Real)> combine) {
  Emitter &e = *x.emitter;
  for (int64_t reach = 1; reach < axis.size; reach *= 2) {
    auto part = [&](int64_t start, int64_t count) {
      return x.with(e.slice(x.value, axis.index, start, count));
    };
    Real earlier = part(0, axis.size - reach);
    Real rest = combine(earlier, part(reach, axis.size - reach));
    x.value = e.concat({part(0, reach).value, rest.value}, axis.index);
  }
  return x;
}

static Value logCumSumExp(Real x, int64_t dim) {
  std::optional<StaticAxis> axis =
      x.emitter->getStaticAxis(x.value, dim, "scan");
  if (!axis)
    return {};
  return emitScan(x, *axis,
                  [](Real a, Real b) {
                    // Two equal infinities have no difference.
                    Real gap = (a == b).select(a.with(0.0), (a - b).abs());
                    return a.max(b) +
                           (-gap).apply(Function::Exp).apply(Function::Log1p);
                  })
      .value;
}

/// Products of different numbers of floats have different steps.
static Typed prepareProduct(Emitter &e, Typed input,
                            std::optional<Dtype> dtype) {
  input = prepareSum(e, input, dtype);
  return {getRange(input.dtype) ? input.value : e.dropEps(input.value),
          input.dtype};
}

static Typed cumprod(Emitter &e, Typed input, int64_t dim,
                     std::optional<Dtype> dtype) {
  input = prepareProduct(e, input, dtype);
  std::optional<StaticAxis> axis = e.getStaticAxis(input.value, dim, "scan");
  if (!axis)
    return {};
  Real products = emitScan({&e, input.value}, *axis, std::multiplies<>());
  return {wrapAround(e, products.value, input.dtype), input.dtype};
}

/// Multiplies halves of `axis` together, until one element is left.
static Value multiplyHalves(Emitter &e, Value input, int64_t axis,
                            int64_t size) {
  if (size == 1)
    return input;
  int64_t half = size / 2;
  Value front = e.slice(input, axis, 0, half);
  Value product = multiplyHalves(
      e, e.mul(front, e.slice(input, axis, half, half)), axis, half);
  return size % 2 == 0 ? product
                       : e.mul(product, e.slice(input, axis, size - 1, 1));
}

static Typed prod(Emitter &e, Typed input, const std::optional<Ints> &dims,
                  bool keepDims, std::optional<Dtype> dtype) {
  input = prepareProduct(e, input, dtype);
  std::optional<Reduction> all = Reduction::over(e, input.value, dims);
  if (!all)
    return {};
  for (int64_t dim : all->axes) {
    std::optional<StaticAxis> axis =
        e.getStaticAxis(input.value, dim, "multiply along");
    if (!axis)
      return {};
    input.value = multiplyHalves(e, input.value, dim, axis->size);
  }
  return {wrapAround(e, all->finish({&e, input.value}, keepDims), input.dtype),
          input.dtype};
}

static Typed prodOfAll(Emitter &e, Typed input, std::optional<Dtype> dtype,
                       std::monostate) {
  return prod(e, input, std::nullopt, /*keepDims=*/false, dtype);
}

void aten::addScanConverters(ConverterTable &table) {
  table.startGroup("Scans and products");
  table.add({"aten::cumsum"}, cumsum);
  table.add({"aten::cummax"}, runningExtreme<true>, ResultKind::Selected);
  table.add({"aten::cummin"}, runningExtreme<false>, ResultKind::Selected);
  table.add({"aten::logcumsumexp"}, logCumSumExp);
  table.add({"aten::cumprod"}, cumprod);
  table.add({"aten::prod"}, prodOfAll);
  table.add({"aten::prod"}, prod);
}
