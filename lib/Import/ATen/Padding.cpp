//===- Padding.cpp - Converters of padding --------------------------------===//

#include "Converter.h"
#include "SizeRecovery.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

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

void aten::addPaddingConverters(ConverterTable &table) {
  constexpr ResultKind kSelected = ResultKind::Selected;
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
