//===- Indexing.cpp - Converters that pick elements by position -----------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

Value aten::remap(Emitter &e, Value input, StaticAxis axis, int64_t count,
                  function_ref<int64_t(int64_t)> getSource) {
  if (!e.verifyAxisSize(count))
    return {};
  return e.take(input, axis.index,
                llvm::map_to_vector(llvm::seq(count), getSource));
}

Value aten::remapAtRunTime(Emitter &e, Value input, int64_t axis, Size count,
                           function_ref<Real(Real, Real)> getSources) {
  QTensorType type = getTensorType(input);
  Real positions{&e, e.iota(type.getRank(), axis, count)};
  Real size = positions.with(e.number(type.getSize(axis)));
  return e.gatherClamped(input, getSources(positions, size).value, axis);
}

static Value flip(Emitter &e, Value input, const Ints &dims) {
  for (int64_t dim : dims) {
    std::optional<int64_t> axis =
        input ? e.wrapAxis(dim, getTensorType(input).getRank()) : std::nullopt;
    if (!axis)
      return {};
    Size size = getTensorType(input).getSize(*axis);
    int64_t bound = size.getUpperBound();
    input = size.isStatic()
                ? remap(e, input, {*axis, bound}, bound,
                        [&](int64_t i) { return bound - 1 - i; })
                : remapAtRunTime(e, input, *axis, size,
                                 [](Real i, Real n) { return n - 1 - i; });
  }
  return input;
}

static Value rollAlong(Emitter &e, Value input, int64_t axis, int64_t shift) {
  Size size = getTensorType(input).getSize(axis);
  if (int64_t n = size.getUpperBound(); size.isStatic())
    return remap(e, input, {axis, n}, n,
                 [&](int64_t i) { return llvm::mod(i - shift % n, n); });
  return remapAtRunTime(e, input, axis, size, [&](Real i, Real n) {
    Real from = i - static_cast<double>(shift);
    n = n.clamp(1, std::nullopt);
    Real turns = n.with(emitQuotient(e, from.value, n.value, Rounding::Floor));
    Real sources = from - turns * n;
    e.markExact();
    return sources;
  });
}

static Value roll(Emitter &e, Value input, const Ints &shifts,
                  const Ints &dims) {
  QTensorType type = getTensorType(input);
  if (dims.empty())
    return e.reshape(
        roll(e, e.reshape(input, type.getNumElements()), shifts, {0}),
        type.getSizes());
  for (auto [shift, dim] : llvm::zip(shifts, dims)) {
    std::optional<int64_t> axis = e.wrapAxis(dim, type.getRank());
    input = axis && input ? rollAlong(e, input, *axis, shift) : Value();
  }
  return input;
}

static Value repeat(Emitter &e, Value input, const SmallVector<Size> &counts) {
  int64_t rank = getTensorType(input).getRank();
  input =
      e.unsqueeze(input, 0, std::max<int64_t>(std::ssize(counts) - rank, 0));
  for (auto [index, count] : llvm::enumerate(llvm::reverse(counts))) {
    if (!input || count == 1)
      continue;
    // The copies lie along a new axis, which then merges with the old one.
    SmallVector<Size> sizes = getTensorType(input).getSizes(), spread = sizes;
    size_t axis = sizes.size() - 1 - index;
    spread.insert(spread.begin() + axis, count);
    sizes[axis] = sizes[axis] * count;
    input = e.reshape(
        e.broadcastTo(e.unsqueeze(input, static_cast<int64_t>(axis)), spread),
        sizes);
  }
  return input;
}

Value aten::emitRepeats(Emitter &e, Value input, int64_t axis, int64_t count) {
  if (!input || count == 1)
    return input;
  SmallVector<Size> sizes = getTensorType(input).getSizes(), spread = sizes;
  spread.insert(spread.begin() + axis + 1, count);
  sizes[axis] = sizes[axis] * count;
  return e.reshape(e.broadcastTo(e.unsqueeze(input, axis + 1), spread), sizes);
}

static Value repeatEach(Emitter &e, Value input, int64_t count, int64_t dim) {
  std::optional<int64_t> axis = e.wrapAxis(dim, getTensorType(input).getRank());
  if (!axis)
    return {};
  Size size = getTensorType(input).getSize(*axis);
  if (!size.isStatic())
    return emitRepeats(e, input, *axis, count);
  return remap(e, input, {*axis, size.getStatic()}, (size * count).getStatic(),
               [&](int64_t i) { return i / count; });
}

static Value channelShuffle(Emitter &e, Value input, int64_t groups) {
  std::optional<StaticAxis> axis = e.getStaticAxis(input, 1, "shuffle");
  if (!axis)
    return {};
  if (groups < 1 || axis->size % groups != 0)
    return e.fail(
        "a channel shuffle needs channels that split into its groups");
  return remap(e, input, *axis, axis->size, [&](int64_t i) {
    return i % groups * (axis->size / groups) + i / groups;
  });
}

/// Moves squares of `factor` between the channels and the last two axes.
template <bool ToSpace>
static Value shufflePixels(Emitter &e, Value input, int64_t factor) {
  SmallVector<Size> sizes = getTensorType(input).getSizes();
  if (sizes.size() < 3 || factor < 1)
    return e.fail("a pixel shuffle needs three axes and a positive factor");
  for (int64_t axis : {std::ssize(sizes) - 2, std::ssize(sizes) - 1}) {
    if (!ToSpace)
      input = e.matchSize(input, axis, sizes[axis].floorDiv(factor) * factor);
    if (!input)
      return {};
    sizes[axis] = getTensorType(input).getSize(axis);
  }
  Size width = sizes.pop_back_val(), height = sizes.pop_back_val();
  Size channels = sizes.pop_back_val(), square = Size(factor) * factor;
  std::optional<Size> c = ToSpace ? channels.divide(square) : channels;
  std::optional<Size> h = ToSpace ? height : height.divide(factor);
  std::optional<Size> w = ToSpace ? width : width.divide(factor);
  if (!c || !h || !w)
    return e.fail("a pixel shuffle needs sizes that its factor divides");

  auto withLast = [&](ArrayRef<Size> last) {
    return llvm::to_vector(llvm::concat<const Size>(sizes, last));
  };
  Ints order = llvm::to_vector(llvm::seq(std::ssize(sizes)));
  for (int64_t axis : ToSpace ? Ints{0, 3, 1, 4, 2} : Ints{0, 2, 4, 1, 3})
    order.push_back(std::ssize(sizes) + axis);
  Value split =
      e.reshape(input, ToSpace ? withLast({*c, factor, factor, *h, *w})
                               : withLast({*c, *h, factor, *w, factor}));
  return e.reshape(e.transpose(split, order),
                   ToSpace ? withLast({*c, *h * factor, *w * factor})
                           : withLast({*c * square, *h, *w}));
}

static Value takeDiagonal(Emitter &e, Value input, int64_t offset,
                          int64_t firstDim, int64_t secondDim) {
  std::optional<StaticAxis> rows = e.getStaticAxis(input, firstDim, "index");
  std::optional<StaticAxis> columns =
      rows ? e.getStaticAxis(input, secondDim, "index") : std::nullopt;
  if (!columns)
    return {};
  if (rows->index == columns->index || offset <= -rows->size ||
      offset >= columns->size)
    return e.fail("a diagonal needs two different axes, and must not be empty");
  int64_t top = std::max<int64_t>(-offset, 0),
          left = std::max<int64_t>(offset, 0);
  int64_t count = std::min(rows->size - top, columns->size - left);
  Value square = e.slice(e.slice(input, rows->index, top, count),
                         columns->index, left, count);
  auto [first, second] = std::minmax(rows->index, columns->index);
  return e.moveAxis(e.diagonal(square, first, second), first,
                    getTensorType(input).getRank() - 2);
}

Value aten::emitTriangle(Emitter &e, Size rows, Size columns, int64_t offset,
                         bool isLower) {
  offset = std::clamp(offset, -rows.getUpperBound(), columns.getUpperBound());
  Value row = e.iota(2, 0, rows, std::max<int64_t>(offset, 0));
  Value column = e.iota(2, 1, columns, std::max<int64_t>(-offset, 0));
  return isLower ? e.compare(Relation::GreaterOrEqual, row, column)
                 : e.compare(Relation::GreaterOrEqual, column, row);
}

template <bool IsLower>
static Value triangle(Emitter &e, Value input, int64_t offset) {
  QTensorType type = getTensorType(input);
  std::optional<int64_t> rows = e.wrapAxis(-2, type.getRank());
  if (!rows)
    return {};
  return e.select(emitTriangle(e, type.getSize(*rows), type.getSize(*rows + 1),
                               offset, IsLower),
                  input, e.scalar(0));
}

void aten::addIndexingConverters(ConverterTable &table) {
  constexpr ResultKind kSelected = ResultKind::Selected;
  table.startGroup("Rearranging");
  table.add({"aten::flip"}, flip, kSelected);
  table.allowAxisOfScalar({"aten::flip"});
  table.add({"aten::roll"}, roll, kSelected);
  table.add({"aten::repeat", "aten::tile"}, repeat, kSelected);
  table.add({"aten::repeat_interleave"}, repeatEach, kSelected);
  table.add({"aten::channel_shuffle", "aten::native_channel_shuffle"},
            channelShuffle, kSelected);
  table.add({"aten::pixel_shuffle"}, shufflePixels<true>, kSelected);
  table.add({"aten::pixel_unshuffle"}, shufflePixels<false>, kSelected);
  table.add({"aten::diagonal"}, takeDiagonal, ResultKind::View);
  table.add({"aten::tril"}, triangle<true>, kSelected);
  table.add({"aten::triu"}, triangle<false>, kSelected);
}
