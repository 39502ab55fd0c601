//===- Indexing.cpp - Converters that pick elements by position -----------===//

#include "Converter.h"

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

static Value flip(Emitter &e, Value input, const Ints &dims) {
  for (int64_t dim : dims) {
    std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "flip");
    if (!axis)
      return {};
    input = remap(e, input, *axis, axis->size,
                  [&](int64_t i) { return axis->size - 1 - i; });
  }
  return input;
}

static Value roll(Emitter &e, Value input, const Ints &shifts,
                  const Ints &dims) {
  QTensorType type = getTensorType(input);
  if (dims.empty())
    return e.reshape(
        roll(e, e.reshape(input, type.getNumElements()), shifts, {0}),
        type.getSizes());
  for (auto [shift, dim] : llvm::zip(shifts, dims)) {
    std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "roll");
    if (!axis)
      return {};
    input = remap(e, input, *axis, axis->size, [&](int64_t i) {
      return llvm::mod(i - shift % axis->size, axis->size);
    });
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

static Value repeatEach(Emitter &e, Value input, int64_t count, int64_t dim) {
  std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "repeat along");
  return axis ? remap(e, input, *axis, (Size(axis->size) * count).getStatic(),
                      [&](int64_t i) { return i / count; })
              : Value();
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

template <bool IsLower>
static Value triangle(Emitter &e, Value input, int64_t offset) {
  std::optional<StaticAxis> rows = e.getStaticAxis(input, -2, "mask");
  std::optional<StaticAxis> columns =
      rows ? e.getStaticAxis(input, -1, "mask") : std::nullopt;
  if (!columns)
    return {};
  offset = std::clamp(offset, -rows->size, columns->size);
  Value row = e.iota(2, 0, rows->size, offset),
        column = e.iota(2, 1, columns->size);
  Value isKept = IsLower ? e.compare(Relation::GreaterOrEqual, row, column)
                         : e.compare(Relation::GreaterOrEqual, column, row);
  return e.select(isKept, input, e.scalar(0));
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

static Value padWithConstant(Emitter &e, Value input, StaticAxis axis,
                             int64_t low, int64_t high, double fill) {
  int64_t start = std::max<int64_t>(-low, 0);
  int64_t kept = axis.size - start - std::max<int64_t>(-high, 0);
  SmallVector<Size> sizes = getTensorType(input).getSizes();
  auto getBorder = [&](int64_t width) {
    sizes[axis.index] = width;
    return e.broadcastTo(e.scalar(fill), sizes);
  };
  SmallVector<Value> parts{e.slice(input, axis.index, start, kept)};
  if (low > 0)
    parts.insert(parts.begin(), getBorder(low));
  if (high > 0)
    parts.push_back(getBorder(high));
  return e.concat(parts, axis.index);
}

/// `amounts` has a pair for each axis, from the last on.
static Value pad(Emitter &e, Value input, const Ints &amounts, StringRef mode,
                 std::optional<double> fill) {
  if (amounts.size() % 2 != 0 ||
      !llvm::is_contained({"constant", "reflect", "replicate", "circular"},
                          std::string_view(mode)))
    return e.fail("unsupported padding '" + mode + "'");
  for (int64_t pair : llvm::seq(std::ssize(amounts) / 2)) {
    int64_t low = amounts[2 * pair], high = amounts[2 * pair + 1];
    if (low == 0 && high == 0)
      continue;
    std::optional<StaticAxis> axis = e.getStaticAxis(input, -1 - pair, "pad");
    if (!axis)
      return {};
    if (axis->size + std::min<int64_t>(low, 0) + std::min<int64_t>(high, 0) < 1)
      return e.fail("this padding crops a whole axis away");
    if (mode == "reflect" && std::max(low, high) >= axis->size)
      return e.fail("reflected padding must be smaller than its axis");
    input =
        mode == "constant"
            ? padWithConstant(e, input, *axis, low, high, fill.value_or(0))
            : remap(e, input, *axis, axis->size + low + high, [&](int64_t i) {
                return getPaddingSource(mode, i - low, axis->size, low, high);
              });
  }
  return input;
}

static Value constantPad(Emitter &e, Value input, const Ints &amounts,
                         double fill) {
  return pad(e, input, amounts, "constant", fill);
}

template <bool Reflects>
static Value edgePad(Emitter &e, Value input, const Ints &amounts) {
  return pad(e, input, amounts, Reflects ? "reflect" : "replicate", {});
}

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

Value aten::getIndices(Emitter &e, Typed indices, int64_t size) {
  if (indices.dtype == Dtype::Bool || indices.dtype == Dtype::UInt8 ||
      !getRange(indices.dtype))
    return e.fail("indices must be int32 or int64; a mask would give a size "
                  "that depends on the data");
  std::optional<NDArray> known = getUnbroadcastElements(indices.value);
  if (!known)
    return indices.value;
  auto limit = static_cast<double>(size);
  auto [least, greatest] = known->getBounds();
  if (least < -limit || greatest >= limit)
    return e.fail("an index is out of range for an axis of size " +
                  Twine(size));
  Value codes =
      e.indices(known->map([&](double i) { return i < 0 ? i + limit : i; }));
  if (indices.value.getDefiningOp<ConstantOp>())
    return codes;
  return e.broadcastTo(e.dequantize(codes),
                       getTensorType(indices.value).getSizes());
}

static Value indexSelect(Emitter &e, Value input, int64_t dim, Typed indices);

static Value gather(Emitter &e, Value input, int64_t dim, Typed indices) {
  std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "index");
  if (!axis)
    return {};
  if (getTensorType(input).getRank() == 1 &&
      getTensorType(indices.value).getRank() == 0)
    return e.squeeze(indexSelect(e, input, dim, indices), 0);
  if (getTensorType(input).getRank() != getTensorType(indices.value).getRank())
    return e.fail("gather needs indices with as many axes as its input");
  // The indices may be shorter than the input along the other axes.
  for (auto [index, own, wanted] :
       llvm::enumerate(getTensorType(input).getSizes(),
                       getTensorType(indices.value).getSizes()))
    if (std::cmp_not_equal(index, axis->index) && own != wanted &&
        wanted.isStatic())
      input =
          e.slice(input, static_cast<int64_t>(index), 0, wanted.getStatic());
  return e.gather(input, getIndices(e, indices, axis->size), axis->index);
}

/// Replaces the axis `dim` with the axes of `indices`.
static Value indexAxis(Emitter &e, Value input, int64_t dim, Typed indices) {
  std::optional<StaticAxis> axis = e.getStaticAxis(input, dim, "index");
  if (!axis)
    return {};
  SmallVector<Size> sizes = getTensorType(input).getSizes();
  SmallVector<Size> own = getTensorType(indices.value).getSizes();
  SmallVector<Size> flat(sizes.size(), 1);
  flat[axis->index] = getProduct(own);
  sizes.insert(sizes.erase(sizes.begin() + axis->index), own.begin(),
               own.end());
  if (std::optional<NDArray> known = getConstantElements(indices.value))
    indices.value = e.constant(
        NDArray::alongAxis(std::ssize(flat), axis->index, known->getValues()));
  else
    indices.value = e.reshape(indices.value, flat);
  return e.reshape(
      e.gather(input, getIndices(e, indices, axis->size), axis->index), sizes);
}

static Value indexSelect(Emitter &e, Value input, int64_t dim, Typed indices) {
  if (getTensorType(indices.value).getRank() == 0)
    indices.value = e.unsqueeze(indices.value, 0);
  return indexAxis(e, input, dim, indices);
}

static Value embedding(Emitter &e, Weights table, Typed indices) {
  return indexAxis(e, table.value, 0, indices);
}

static Value indexByTensors(Emitter &e, Value input,
                            const SmallVector<std::optional<Typed>> &indices) {
  auto isTensor = [](const auto &index) { return index.has_value(); };
  if (llvm::count_if(indices, isTensor) != 1)
    return e.fail("only one axis at a time can be indexed by a tensor");
  const auto *index = llvm::find_if(indices, isTensor);
  return indexAxis(e, input, index - indices.begin(), **index);
}

void aten::addIndexingConverters(ConverterTable &table) {
  constexpr ResultKind kSelected = ResultKind::Selected;
  table.startGroup("Rearranging");
  table.add({"aten::flip"}, flip, kSelected);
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
  table.add({"aten::gather"}, gather, kSelected);
  table.add({"aten::index_select"}, indexSelect, kSelected);
  table.add({"aten::index", "aten::_unsafe_index"}, indexByTensors, kSelected);
  table.add({"aten::embedding"}, embedding, kSelected);

  table.startGroup("Padding");
  table.add({"aten::pad"}, pad, ResultKind::Filled);
  table.add({"aten::constant_pad_nd"}, constantPad, ResultKind::Filled);
  table.add({"aten::reflection_pad1d", "aten::reflection_pad2d",
             "aten::reflection_pad3d"},
            edgePad<true>, kSelected);
  table.add({"aten::replication_pad1d", "aten::replication_pad2d",
             "aten::replication_pad3d"},
            edgePad<false>, kSelected);
}
