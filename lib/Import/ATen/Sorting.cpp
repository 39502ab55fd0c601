//===- Sorting.cpp - Converters that find positions by value --------------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

Value aten::emitArgmax(Emitter &e, Value input, int64_t dim) {
  std::optional<Reduction> along = Reduction::over(e, input, Ints{dim});
  if (!along)
    return {};
  Real x{&e, input};
  along->requireElements(x);
  auto last = static_cast<double>(along->getCount().getUpperBound() - 1);
  Real fromEnd = last - along->getPositions(x);
  Real isGreatest = (x == along->max(x)).max(x.isNaN());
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
  std::optional<Reduction> along = Reduction::over(e, input, Ints{dim});
  if (!along)
    return Poison();
  Real x{&e, input};
  Value values = along->finish(IsMax ? along->max(x) : along->min(x), keepDims);
  return packTuple(
      {pack(values), pack(argExtreme<IsMax>(e, input, dim, keepDims))});
}

static bool verifySortable(Emitter &e, StaticAxis axis) {
  constexpr int64_t kMaxSorted = 4096;
  if (axis.size > kMaxSorted)
    e.emitError() << "sorting compares all pairs, so an axis may have at most "
                  << kMaxSorted << " elements";
  return axis.size <= kMaxSorted;
}

/// Returns the elements of `input` at `indices`, along with those.
static Argument withElements(Emitter &e, Value input, Value indices,
                             int64_t axis, bool keepsAxis) {
  Ints dropped = keepsAxis ? Ints() : Ints{axis};
  return packTuple({pack(e.squeeze(e.gather(input, indices, axis), dropped)),
                    pack(Typed{e.squeeze(indices, dropped), Dtype::Int64})});
}

/// Returns the elements that sorting would put at `count` places from `first`
/// on, and their indices. An element's place is the number of those before it.
static Argument emitSorted(Emitter &e, Value input, StaticAxis axis,
                           int64_t first, int64_t count, bool descends,
                           bool keepsAxis = true) {
  if (!verifySortable(e, axis))
    return Poison();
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
    return a.with(e.iota(std::ssize(overOthers->sizes), along, length, start));
  };
  auto precedes = [&](Real x, Real y) {
    if (!descends)
      std::swap(x, y);
    return (x > y).max(x.isNaN() > y.isNaN());
  };
  Real positions = iota(own, 0, axis.size);
  Real places =
      overOthers->sum((positions > iota(other, 0, axis.size))
                          .select(1 - precedes(a, b), precedes(b, a)));
  Real chosen = (places == iota(other, first, count)) * positions;
  Value indices =
      e.squeeze(Reduction::over(e, a.value, Ints{own})->max(chosen).value, own);
  return withElements(e, input, indices, own, keepsAxis);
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
  Value hasNaN = Real{&e, getValue(greatest, 0)}.isNaN().value;
  for (size_t index : {0, 1})
    getValue(middle, index) =
        e.select(hasNaN, getValue(greatest, index), getValue(middle, index));
  return middle;
}

/// NaNs sort last, so this is the middle of the elements in front of them.
static Argument nanMedian(Emitter &e, Value input, int64_t dim, bool keepDims) {
  Argument order = argsort(e, input, dim, /*descends=*/false);
  if (order.getIf<Poison>())
    return order;
  Reduction along = *Reduction::over(e, input, Ints{dim});
  int64_t axis = along.axes.front();
  Real count = along.sum(1 - Real{&e, input}.isNaN());
  Real middle = ((count - 1).clamp(0, std::nullopt) / 2).round(Rounding::Floor);
  Value indices =
      e.gather((*order.getIf<TensorRef>())->value, middle.value, axis);
  return withElements(e, input, indices, axis, keepDims);
}

template <Argument (*Median)(Emitter &, Value, int64_t, bool)>
static Argument medianOfAll(Emitter &e, Value input, std::monostate) {
  Value flat = e.reshape(input, getTensorType(input).getNumElements());
  return getElement(Median(e, flat, 0, /*keepDims=*/false), 0);
}

/// Finds the last place of the least of the most frequent elements.
static Argument mode(Emitter &e, Value input, int64_t dim, bool keepDims) {
  std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "sort along");
  if (!axis || !verifySortable(e, *axis))
    return Poison();
  int64_t own = axis->index, other = own + 1;
  Real x{&e, input}, a{&e, e.unsqueeze(input, other)},
      b{&e, e.unsqueeze(input, own)};
  std::optional<Reduction> overOthers =
      Reduction::over(e, b.value, Ints{other});
  if (!overOthers)
    return Poison();
  // Of elements that are as frequent, the least has the most above it.
  Real scores = overOthers->sum(a == b) * static_cast<double>(axis->size) +
                overOthers->sum(b > a);
  scores = x.with(e.squeeze(scores.value, other));
  Reduction along = *Reduction::over(e, input, Ints{own});
  Real positions = along.getPositions(x);
  Value indices = along.max((scores == along.max(scores)) * positions).value;
  return withElements(e, input, indices, own, keepDims);
}

void aten::addSortingConverters(ConverterTable &table) {
  constexpr ResultKind kSelected = ResultKind::Selected;
  table.startGroup("Sorting");
  table.add({"aten::max"}, extremeWithIndices<true>, kSelected);
  table.add({"aten::min"}, extremeWithIndices<false>, kSelected);
  table.add({"aten::argmax"}, argExtreme<true>);
  table.add({"aten::argmin"}, argExtreme<false>);
  table.add({"aten::sort"}, stableSort, kSelected);
  table.add({"aten::sort"}, sort, kSelected);
  table.add({"aten::argsort"}, stableArgsort);
  table.add({"aten::argsort"}, argsort);
  table.add({"aten::topk"}, topk, kSelected);
  table.add({"aten::kthvalue"}, kthValue, kSelected);
  table.add({"aten::median"}, medianOfAll<median>, kSelected);
  table.add({"aten::median"}, median, kSelected);
  table.add({"aten::nanmedian"}, medianOfAll<nanMedian>, kSelected);
  table.add({"aten::nanmedian"}, nanMedian, kSelected);
  table.add({"aten::mode"}, mode, kSelected);
}
