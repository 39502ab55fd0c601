//===- Indexing.cpp - Converters that pick elements by position -----------===//

#include "Converter.h"
#include "SizeRecovery.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

//===----------------------------------------------------------------------===//
// Fixed rearrangements
//===----------------------------------------------------------------------===//

/// Gives `axis` a size of `count`, where position `i` comes from
/// `getSource(i)`.
static Value remap(Emitter &e, Value input, StaticAxis axis, int64_t count,
                   function_ref<int64_t(int64_t)> getSource) {
  if (!e.verifyAxisSize(count))
    return {};
  return e.take(input, axis.index,
                llvm::map_to_vector(llvm::seq(count), getSource));
}

/// Likewise along a run-time size, where `getSources` gets the positions and
/// the size as tensors.
static Value remapAtRunTime(Emitter &e, Value input, int64_t axis, Size count,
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

//===----------------------------------------------------------------------===//
// Padding
//===----------------------------------------------------------------------===//

/// Returns the element that `mode` puts at `position`, which may be outside.
static int64_t getPaddingSource(StringRef mode, int64_t position, int64_t size,
                                int64_t low, int64_t high) {
  if (mode == "circular") {
    // It wraps what is left after negative padding has cropped the axis.
    int64_t start = std::max<int64_t>(-low, 0);
    int64_t kept = size - start - std::max<int64_t>(-high, 0);
    return start + llvm::mod(position - start, kept);
  }
  if (mode == "reflect")
    position = size - 1 - std::abs(size - 1 - std::abs(position));
  return std::clamp<int64_t>(position, 0, size - 1);
}

static Value padAtRunTime(Emitter &e, Value input, int64_t axis, int64_t low,
                          int64_t high, StringRef mode) {
  if (low < 0 || high < 0)
    return e.fail("only constant padding can crop a run-time size");
  // The slice has each call check that the axis is long enough.
  int64_t widest = std::max(low, high);
  e.slice(input, axis, 0,
          mode == "reflect"    ? widest + 1
          : mode == "circular" ? widest
                               : 1);
  Size count = getTensorType(input).getSize(axis) + low + high;
  return remapAtRunTime(e, input, axis, count, [&](Real i, Real n) {
    Real position = i - static_cast<double>(low), last = n - 1;
    if (mode == "reflect")
      return last - (last - position.abs()).abs();
    if (mode == "circular")
      return position + ((position < 0) - (position > last)) * n;
    return position;
  });
}

static Value padWithConstant(Emitter &e, Value input, int64_t axis, int64_t low,
                             int64_t high, Value fill) {
  SmallVector<Size> sizes = getTensorType(input).getSizes();
  int64_t start = std::max<int64_t>(-low, 0);
  Size kept = sizes[axis] - start - std::max<int64_t>(-high, 0);
  auto getBorder = [&](int64_t width) {
    sizes[axis] = width;
    return e.broadcastTo(fill, sizes);
  };
  SmallVector<Value> parts{e.slice(input, axis, start, kept)};
  if (low > 0)
    parts.insert(parts.begin(), getBorder(low));
  if (high > 0)
    parts.push_back(getBorder(high));
  return e.concat(parts, axis);
}

/// `amounts` has a pair for each axis, from the last on.
static Value pad(Emitter &e, Value input, const Ints &amounts, StringRef mode,
                 std::optional<Value> fill) {
  if (amounts.size() % 2 != 0 ||
      !llvm::is_contained({"constant", "reflect", "replicate", "circular"},
                          std::string_view(mode)))
    return e.fail("unsupported padding '" + mode + "'");
  for (int64_t pair : llvm::seq(std::ssize(amounts) / 2)) {
    int64_t low = amounts[2 * pair], high = amounts[2 * pair + 1];
    if (low == 0 && high == 0)
      continue;
    std::optional<int64_t> along =
        input ? e.wrapAxis(-1 - pair, getTensorType(input).getRank())
              : std::nullopt;
    if (!along)
      return {};
    if (getTensorType(input).getSize(*along).getUpperBound() +
            std::min<int64_t>(low, 0) + std::min<int64_t>(high, 0) <
        1)
      return e.fail("this padding crops a whole axis away");
    if (mode == "constant") {
      input = padWithConstant(e, input, *along, low, high,
                              fill ? *fill : e.scalar(0));
      continue;
    }
    Size own = getTensorType(input).getSize(*along);
    int64_t size = own.getUpperBound();
    if (mode == "reflect" && std::max(low, high) >= size)
      return e.fail("reflected padding must be smaller than its axis");
    if (!own.isStatic()) {
      input = padAtRunTime(e, input, *along, low, high, mode);
      continue;
    }
    input = remap(e, input, {*along, size}, size + low + high, [&](int64_t i) {
      return getPaddingSource(mode, i - low, size, low, high);
    });
  }
  return input;
}

/// Takes amounts that are computed from run-time sizes, as those are that
/// centre one image on another.
static Value padBySizes(Emitter &e, Value input,
                        const SmallVector<Value> &amounts, StringRef mode,
                        std::optional<Value> fill) {
  int64_t rank = getTensorType(input).getRank();
  if (mode != "constant" || amounts.size() % 2 != 0 ||
      std::ssize(amounts) > 2 * rank)
    return e.decline("only constant padding can be chosen at run time");
  for (int64_t pair : llvm::seq(std::ssize(amounts) / 2)) {
    Value low = amounts[2 * pair], high = amounts[2 * pair + 1];
    if (!input || (isZeros(low) && isZeros(high)))
      continue;
    int64_t axis = rank - 1 - pair;
    Size size = getTensorType(input).getSize(axis);
    std::optional<Size> count = recoverSize(size, {low, high});
    if (!count)
      return e.fail("the size after this padding must follow from those of the "
                    "inputs, and not shrink as they grow");
    Real from = Real{&e, e.iota(rank, axis, *count)} - Real{&e, low};
    Real isInside = (from > -1).min(from.with(e.number(size)) > from);
    input = e.select(isInside.value, e.gatherClamped(input, from.value, axis),
                     fill ? *fill : e.scalar(0));
  }
  return input;
}

static Value constantPadBySizes(Emitter &e, Value input,
                                const SmallVector<Value> &amounts, Value fill) {
  return padBySizes(e, input, amounts, "constant", fill);
}

static Value constantPad(Emitter &e, Value input, const Ints &amounts,
                         Value fill) {
  return pad(e, input, amounts, "constant", fill);
}

template <bool Reflects>
static Value edgePad(Emitter &e, Value input, const Ints &amounts) {
  return pad(e, input, amounts, Reflects ? "reflect" : "replicate", {});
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

  table.startGroup("Padding");
  table.add({"aten::pad"}, pad, ResultKind::Filled);
  table.add({"aten::constant_pad_nd"}, constantPad, ResultKind::Filled);
  table.add({"aten::pad"}, padBySizes, ResultKind::Filled);
  table.add({"aten::constant_pad_nd"}, constantPadBySizes, ResultKind::Filled);
  table.add({"aten::reflection_pad1d", "aten::reflection_pad2d",
             "aten::reflection_pad3d"},
            edgePad<true>, kSelected);
  table.add({"aten::replication_pad1d", "aten::replication_pad2d",
             "aten::replication_pad3d"},
            edgePad<false>, kSelected);
}
