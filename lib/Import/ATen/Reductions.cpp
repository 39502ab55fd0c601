//===- Reductions.cpp - Converters of ops along whole axes ----------------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

using Dims = std::optional<Ints>;

//===----------------------------------------------------------------------===//
// Sums and extremes
//===----------------------------------------------------------------------===//

std::optional<Reduction> Reduction::over(Emitter &e, Value input,
                                         const Dims &dims) {
  if (!input)
    return std::nullopt;
  int64_t rank = getTensorType(input).getRank();
  Reduction reduction{{}, Ints(rank, 1)};
  for (int64_t dim :
       dims && !dims->empty() ? *dims : llvm::to_vector(llvm::seq(rank))) {
    std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "reduce over");
    if (!axis)
      return std::nullopt;
    reduction.axes.push_back(axis->index);
    reduction.window[axis->index] = axis->size;
  }
  return reduction;
}

Value Reduction::pool(Emitter &e, PoolKind kind, Value input) const {
  if (window.empty())
    return input;
  return e.pool(kind, input, window, WindowSteps::getDense(window));
}

Real Reduction::sum(Real x) const {
  return x.with(pool(*x.emitter, PoolKind::Sum, x.value));
}

Real Reduction::max(Real x) const {
  return x.with(pool(*x.emitter, PoolKind::Max, x.value));
}

Value Reduction::finish(Real x, std::optional<bool> keepDims) const {
  return keepDims.value_or(false) ? x.value : x.emitter->squeeze(x.value, axes);
}

using Combine = Real (*)(const Reduction &, Real);

static Real sumOf(const Reduction &all, Real x) { return all.sum(x); }
static Real meanOf(const Reduction &all, Real x) { return all.mean(x); }
static Real maxOf(const Reduction &all, Real x) { return all.max(x); }
static Real minOf(const Reduction &all, Real x) { return -all.max(-x); }
static Real anyOf(const Reduction &all, Real x) {
  return all.max(1 - (x == 0));
}
static Real allOf(const Reduction &all, Real x) { return 1 - all.max(x == 0); }

template <Combine Fn>
static Value reduce(Emitter &e, Value input, const Dims &dims,
                    std::optional<bool> keepDims) {
  std::optional<Reduction> all = Reduction::over(e, input, dims);
  return all ? all->finish(Fn(*all, {&e, input}), keepDims) : Value();
}

template <Combine Fn>
static Value reduceAll(Emitter &e, Value input, std::monostate) {
  return reduce<Fn>(e, input, std::nullopt, false);
}

template <Combine Fn>
static Typed test(Emitter &e, Typed input, const Dims &dims,
                  std::optional<bool> keepDims) {
  return {reduce<Fn>(e, input.value, dims, keepDims),
          input.dtype == Dtype::UInt8 ? Dtype::UInt8 : Dtype::Bool};
}

/// Returns `input` in the dtype that it is summed in.
static Typed prepareSum(Emitter &e, Typed input, std::optional<Dtype> dtype) {
  bool isInteger = getRange(input.dtype) && !isQuantized(input.dtype);
  return convertDtype(
      e, input, dtype.value_or(isInteger ? Dtype::Int64 : Dtype::Float32));
}

static Typed sum(Emitter &e, Typed input, const Dims &dims, bool keepDims,
                 std::optional<Dtype> dtype) {
  input = prepareSum(e, input, dtype);
  return {
      wrapAround(e, reduce<sumOf>(e, input.value, dims, keepDims), input.dtype),
      input.dtype};
}

/// The overloads that take no axes have the dtype second.
static Typed sumAll(Emitter &e, Typed input, std::optional<Dtype> dtype,
                    std::monostate) {
  return sum(e, input, std::nullopt, false, dtype);
}

static Value mean(Emitter &e, Value input, const Dims &dims, bool keepDims,
                  std::optional<Dtype> dtype) {
  if (dtype.value_or(Dtype::Float32) != Dtype::Float32)
    return e.fail("a mean can only be taken in float32");
  return reduce<meanOf>(e, input, dims, keepDims);
}

static Value meanAll(Emitter &e, Value input, std::optional<Dtype> dtype,
                     std::monostate) {
  return mean(e, input, std::nullopt, false, dtype);
}

static Typed cumsum(Emitter &e, Typed input, int64_t dim,
                    std::optional<Dtype> dtype) {
  input = prepareSum(e, input, dtype);
  std::optional<Reduction> along = Reduction::over(e, input.value, Ints{dim});
  if (!along)
    return {};
  auto steps = WindowSteps::getDense(Ints(along->window.size(), 1));
  steps.padLow[along->axes.front()] = along->getCount() - 1;
  Value sums = e.pool(PoolKind::Sum, input.value, along->window, steps);
  return {wrapAround(e, sums, input.dtype), input.dtype};
}

//===----------------------------------------------------------------------===//
// Positions
//===----------------------------------------------------------------------===//

static Real isNaN(Real x) {
  return x.with(x.emitter->compare(Relation::NotEqual, x.value, x.value));
}

static Real either(Real a, Real b) {
  return a.with(a.emitter->maximum(a.value, b.value));
}

Value aten::emitArgmax(Emitter &e, Value input, int64_t dim) {
  std::optional<Reduction> along = Reduction::over(e, input, Ints{dim});
  if (!along)
    return {};
  Real x{&e, input};
  auto last = static_cast<double>(along->getCount() - 1);
  Real fromEnd = last - x.with(e.iota(std::ssize(along->window),
                                      along->axes.front(), along->getCount()));
  Real isGreatest = either(x == along->max(x), isNaN(x));
  return (last - along->max(isGreatest * fromEnd)).value;
}

template <bool IsMax>
static Typed argExtreme(Emitter &e, Value input, std::optional<int64_t> dim,
                        bool keepDims) {
  QTensorType type = getTensorType(input);
  Value keys = IsMax ? input : e.neg(input);
  if (!dim) {
    Value index = emitArgmax(e, e.reshape(keys, type.getNumElements()), 0);
    return {
        e.reshape(index, SmallVector<Size>(keepDims ? type.getRank() : 0, 1)),
        Dtype::Int64};
  }
  Value indices = emitArgmax(e, keys, *dim);
  if (!keepDims)
    indices = e.squeeze(indices, *dim < 0 ? *dim + type.getRank() : *dim);
  return {indices, Dtype::Int64};
}

template <bool IsMax>
static Argument extremeWithIndices(Emitter &e, Value input, int64_t dim,
                                   bool keepDims) {
  Value values = reduce<IsMax ? maxOf : minOf>(e, input, Ints{dim}, keepDims);
  return values ? packTuple({pack(values),
                             pack(argExtreme<IsMax>(e, input, dim, keepDims))})
                : Poison();
}

/// Returns the elements that sorting would put at `count` places from `first`
/// on, and their indices. An element's place is the number of those before it.
static Argument emitSorted(Emitter &e, Value input, StaticAxis axis,
                           int64_t first, int64_t count, bool descends,
                           bool keepsAxis = true) {
  constexpr int64_t kMaxSorted = 4096;
  if (axis.size > kMaxSorted)
    return pack(
        e.fail("sorting compares all pairs, so an axis may have at most " +
               Twine(kMaxSorted) + " elements"));
  if (first < 0 || count < 1 || first + count > axis.size)
    return pack(e.fail("k must be from 1 to the size of the axis"));

  // Each element meets the others along a new axis, just after its own.
  int64_t own = axis.index, other = own + 1;
  Real a{&e, e.unsqueeze(input, other)}, b{&e, e.unsqueeze(input, own)};
  std::optional<Reduction> overOthers =
      Reduction::over(e, b.value, Ints{other});
  if (!overOthers)
    return Poison();
  auto iota = [&](int64_t along, int64_t start, int64_t length) {
    return a.with(e.iota(std::ssize(overOthers->window), along, length, start));
  };
  auto precedes = [&](Real x, Real y) {
    if (!descends)
      std::swap(x, y);
    return either(x > y, isNaN(x) > isNaN(y));
  };
  Real positions = iota(own, 0, axis.size);
  Real places =
      overOthers->sum((positions > iota(other, 0, axis.size))
                          .select(1 - precedes(a, b), precedes(b, a)));
  Real chosen = (places == iota(other, first, count)) * positions;
  Value indices =
      e.squeeze(Reduction::over(e, a.value, Ints{own})->max(chosen).value, own);

  Value values = e.gather(input, indices, own);
  Ints dropped = keepsAxis ? Ints() : Ints{own};
  return packTuple({pack(e.squeeze(values, dropped)),
                    pack(Typed{e.squeeze(indices, dropped), Dtype::Int64})});
}

static Argument sort(Emitter &e, Value input, int64_t dim, bool descends) {
  std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "sort along");
  return axis ? emitSorted(e, input, *axis, 0, axis->size, descends) : Poison();
}

static Argument stableSort(Emitter &e, Value input, Ignored /*stable*/,
                           int64_t dim, bool descends) {
  return sort(e, input, dim, descends);
}

static Argument getElement(const Argument &tuple, size_t index) {
  const auto *sequence = tuple.getIf<Sequence>();
  return sequence ? sequence->elements[index] : Poison();
}

static Argument argsort(Emitter &e, Value input, int64_t dim, bool descends) {
  return getElement(sort(e, input, dim, descends), 1);
}

static Argument stableArgsort(Emitter &e, Value input, Ignored /*stable*/,
                              int64_t dim, bool descends) {
  return argsort(e, input, dim, descends);
}

static Argument topk(Emitter &e, Value input, int64_t k, int64_t dim,
                     bool largest) {
  std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "sort along");
  return axis ? emitSorted(e, input, *axis, 0, k, largest) : Poison();
}

static Argument kthValue(Emitter &e, Value input, int64_t k, int64_t dim,
                         bool keepDims) {
  std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "sort along");
  return axis ? emitSorted(e, input, *axis, k - 1, 1, false, keepDims)
              : Poison();
}

/// As in PyTorch, this is the lower of two middle elements, or NaN if any is.
static Argument median(Emitter &e, Value input, int64_t dim, bool keepDims) {
  std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "sort along");
  Argument middle =
      axis ? kthValue(e, input, (axis->size + 1) / 2, dim, keepDims) : Poison();
  const auto *pair = middle.getIf<Sequence>();
  if (!pair)
    return middle;
  Argument greatest = extremeWithIndices<true>(e, input, dim, keepDims);
  auto getValue = [](const Argument &tuple, size_t index) -> Value & {
    return (*getElement(tuple, index).getIf<TensorRef>())->value;
  };
  Value hasNaN = isNaN({&e, getValue(greatest, 0)}).value;
  for (size_t index : {0, 1})
    getValue(middle, index) =
        e.select(hasNaN, getValue(greatest, index), getValue(middle, index));
  return middle;
}

static Argument medianOfAll(Emitter &e, Value input, std::monostate) {
  Value flat = e.reshape(input, getTensorType(input).getNumElements());
  return getElement(median(e, flat, 0, /*keepDims=*/false), 0);
}

void aten::addReductionConverters(ConverterTable &table) {
  constexpr ResultKind kSelected = ResultKind::Selected;
  table.startGroup("Reductions");
  table.add({"aten::sum"}, sumAll);
  table.add({"aten::sum"}, sum);
  table.add({"aten::mean"}, meanAll, ResultKind::Averaged);
  table.add({"aten::mean"}, mean, ResultKind::Averaged);
  table.add({"aten::cumsum"}, cumsum);
  table.add({"aten::amax"}, reduce<maxOf>, kSelected);
  table.add({"aten::amin"}, reduce<minOf>, kSelected);
  table.add({"aten::max"}, reduceAll<maxOf>, kSelected);
  table.add({"aten::min"}, reduceAll<minOf>, kSelected);
  table.add({"aten::max"}, extremeWithIndices<true>, kSelected);
  table.add({"aten::min"}, extremeWithIndices<false>, kSelected);
  table.add({"aten::argmax"}, argExtreme<true>);
  table.add({"aten::argmin"}, argExtreme<false>);
  table.add({"aten::any"}, test<anyOf>);
  table.add({"aten::all"}, test<allOf>);
  table.add({"aten::sort"}, stableSort, kSelected);
  table.add({"aten::sort"}, sort, kSelected);
  table.add({"aten::argsort"}, stableArgsort);
  table.add({"aten::argsort"}, argsort);
  table.add({"aten::topk"}, topk, kSelected);
  table.add({"aten::kthvalue"}, kthValue, kSelected);
  table.add({"aten::median"}, medianOfAll, kSelected);
  table.add({"aten::median"}, median, kSelected);
}
