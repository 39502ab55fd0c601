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

/// Returns the elements of `input` at `indices`, along with those.
static Argument withElements(Emitter &e, Value input, Value indices,
                             int64_t axis, bool keepsAxis) {
  Ints dropped = keepsAxis ? Ints() : Ints{axis};
  return packTuple({pack(e.squeeze(e.gather(input, indices, axis), dropped)),
                    pack(Typed{e.squeeze(indices, dropped), Dtype::Int64})});
}

/// Returns the first `count` elements in sorted order, or all, and their
/// indices.
static Argument emitSorted(Emitter &e, Value input, int64_t dim,
                           std::optional<Size> count, bool descends) {
  QTensorType type = getTensorType(input);
  std::optional<int64_t> axis = e.wrapAxis(dim, type.getRank());
  if (!axis)
    return Poison();
  Size size = type.getSize(*axis);
  if (count && count->isStatic() &&
      (count->getStatic() < 1 || count->getStatic() > size.getUpperBound()))
    return pack(e.fail("k must be from 1 to the size of the axis"));
  return withElements(e, input,
                      e.argsort(input, *axis, count.value_or(size), descends),
                      *axis, /*keepsAxis=*/true);
}

static Argument sort(Emitter &e, Value input, int64_t dim, bool descends) {
  return emitSorted(e, input, dim, std::nullopt, descends);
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

static Argument topk(Emitter &e, Value input, Size k, int64_t dim,
                     bool largest) {
  return emitSorted(e, input, dim, k, largest);
}

static Argument kthValue(Emitter &e, Value input, int64_t k, int64_t dim,
                         bool keepDims) {
  Argument least = getElement(topk(e, input, k, dim, /*largest=*/false), 1);
  if (least.getIf<Poison>())
    return least;
  int64_t axis = *e.wrapAxis(dim, getTensorType(input).getRank());
  return withElements(
      e, input, e.slice((*least.getIf<TensorRef>())->value, axis, k - 1, 1),
      axis, keepDims);
}

/// As in PyTorch, this is the lower of two middle elements. NaNs sort last, and
/// unless they are skipped, the first of them is the result.
template <bool SkipsNaN>
static Argument median(Emitter &e, Value input, int64_t dim, bool keepDims) {
  std::optional<Reduction> along = Reduction::over(e, input, Ints{dim});
  if (!along)
    return Poison();
  int64_t axis = along->axes.front();
  Real x{&e, input};
  along->requireElements(x);
  Real numbers = along->sum(1 - x.isNaN());
  Real place = ((numbers - 1) / 2).round(Rounding::Floor);
  if (!SkipsNaN)
    place = along->max(x.isNaN()).select(numbers, place);
  Value order = e.argsort(input, axis, along->getCount(), /*descends=*/false);
  return withElements(e, input, e.gatherClamped(order, place.value, axis), axis,
                      keepDims);
}

template <Argument (*Median)(Emitter &, Value, int64_t, bool)>
static Argument medianOfAll(Emitter &e, Value input, std::monostate) {
  Value flat = e.reshape(input, getTensorType(input).getNumElements());
  return getElement(Median(e, flat, 0, /*keepDims=*/false), 0);
}

/// Finds the last place of the least of the most frequent elements. In sorted
/// order, that is where the first of the longest runs ends.
static Argument mode(Emitter &e, Value input, int64_t dim, bool keepDims) {
  std::optional<Reduction> along = Reduction::over(e, input, Ints{dim});
  if (!along)
    return Poison();
  int64_t axis = along->axes.front();
  Value order = e.argsort(input, axis, along->getCount(), /*descends=*/false);
  Real sorted{&e, e.gather(input, order, axis)};
  Real places = along->getPositions(sorted);
  Real before =
      sorted.with(e.gatherClamped(sorted.value, (places - 1).value, axis));
  Real starts = sorted.with(
      e.scan(Update::Max, ((1 - (sorted == before)) * places).value, axis));
  Value end = emitArgmax(e, (places - starts).value, axis);
  return withElements(e, input, e.gather(order, end, axis), axis, keepDims);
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
  table.add({"aten::median"}, medianOfAll<median<false>>, kSelected);
  table.add({"aten::median"}, median<false>, kSelected);
  table.add({"aten::nanmedian"}, medianOfAll<median<true>>, kSelected);
  table.add({"aten::nanmedian"}, median<true>, kSelected);
  table.add({"aten::mode"}, mode, kSelected);
  table.allowAxisOfScalar({"aten::argmax", "aten::argmin", "aten::sort",
                           "aten::argsort", "aten::topk", "aten::kthvalue",
                           "aten::median", "aten::nanmedian", "aten::mode",
                           "aten::max", "aten::min"});
}
