//===- Scans.cpp - Converters of running results, and products ------------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

static std::optional<int64_t> getScannedAxis(Emitter &e, Value input,
                                             int64_t dim) {
  return input ? e.wrapAxis(dim, getTensorType(input).getRank()) : std::nullopt;
}

static Typed cumsum(Emitter &e, Typed input, int64_t dim,
                    std::optional<Dtype> dtype) {
  input = prepareSum(e, input, dtype);
  std::optional<int64_t> axis = getScannedAxis(e, input.value, dim);
  if (!axis)
    return {};
  return {wrapAround(e, e.scan(Update::Sum, input.value, *axis), input.dtype),
          input.dtype};
}

/// The index is that of the last element so far that was the extreme, or NaN.
template <bool IsMax>
static Argument runningExtreme(Emitter &e, Value input, int64_t dim) {
  std::optional<Reduction> along = Reduction::over(e, input, Ints{dim});
  if (!along)
    return Poison();
  auto runningMax = [&](Real y) {
    return y.with(e.scan(Update::Max, y.value, along->axes.front()));
  };
  Real x{&e, input};
  Real values = IsMax ? runningMax(x) : -runningMax(-x);
  Real indices =
      runningMax((x == values).max(x.isNaN()) * along->getPositions(x));
  return packTuple({pack(values), pack(Typed{indices.value, Dtype::Int64})});
}

/// Returns the running results of any associative `combine`. Each round doubles
/// the number of elements that a result takes in.
static Real scanByDoubling(Real x, int64_t axis,
                           function_ref<Real(Real, Real)> combine) {
  Emitter &e = *x.emitter;
  QTensorType type = getTensorType(x.value);
  Size size = type.getSize(axis);
  for (int64_t reach = 1; reach < size.getUpperBound(); reach *= 2) {
    if (size.isStatic()) {
      auto part = [&](int64_t start, Size count) {
        return x.with(e.slice(x.value, axis, start, count));
      };
      Real earlier = part(0, size - reach);
      Real rest = combine(earlier, part(reach, size - reach));
      x.value = e.concat({part(0, reach).value, rest.value}, axis);
      continue;
    }
    Real from =
        x.with(e.iota(type.getRank(), axis, size)) - static_cast<double>(reach);
    Real earlier = x.with(e.gatherClamped(x.value, from.value, axis));
    x = (from < 0).select(x, combine(earlier, x));
  }
  return x;
}

static Value logCumSumExp(Real x, int64_t dim) {
  std::optional<int64_t> axis = getScannedAxis(*x.emitter, x.value, dim);
  auto logAddExp = [](Real a, Real b) {
    // Two equal infinities have no difference.
    Real gap = (a == b).select(a.with(0.0), (a - b).abs());
    return a.max(b) + (-gap).apply(Function::Exp).apply(Function::Log1p);
  };
  return axis ? scanByDoubling(x, *axis, logAddExp).value : Value();
}

/// Products of different numbers of floats have different steps.
static Typed prepareProduct(Emitter &e, Typed input,
                            std::optional<Dtype> dtype) {
  input = prepareSum(e, input, dtype);
  return {getRange(input.dtype) ? input.value : e.dropEps(input.value),
          input.dtype};
}

/// Each product of integers is an op of its own, whose range can be checked.
static Value multiplyPrefixes(Emitter &e, Typed input, int64_t axis) {
  if (!isIntegral(input.dtype))
    return e.scan(Update::Product, input.value, axis);
  return scanByDoubling({&e, input.value}, axis, std::multiplies<>()).value;
}

static Typed cumprod(Emitter &e, Typed input, int64_t dim,
                     std::optional<Dtype> dtype) {
  input = prepareProduct(e, input, dtype);
  std::optional<int64_t> axis = getScannedAxis(e, input.value, dim);
  if (!axis)
    return {};
  return {wrapAround(e, multiplyPrefixes(e, input, *axis), input.dtype),
          input.dtype};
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

static Value multiplyAlong(Emitter &e, Typed input, int64_t axis) {
  SmallVector<Size> sizes = getTensorType(input.value).getSizes();
  Size size = std::exchange(sizes[axis], 1);
  if (size.isStatic())
    return multiplyHalves(e, input.value, axis, size.getStatic());
  // A 1 in front is the product of an empty axis.
  input.value =
      e.concat({e.broadcastTo(e.scalar(1), sizes), input.value}, axis);
  return input.value ? e.slice(multiplyPrefixes(e, input, axis), axis, size, 1)
                     : Value();
}

static Typed prod(Emitter &e, Typed input, const std::optional<Ints> &dims,
                  bool keepDims, std::optional<Dtype> dtype) {
  input = prepareProduct(e, input, dtype);
  std::optional<Reduction> all = Reduction::over(e, input.value, dims);
  if (!all)
    return {};
  for (int64_t axis : all->axes)
    input.value = input.value ? multiplyAlong(e, input, axis) : Value();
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
  table.allowAxisOfScalarInGroup();
}
