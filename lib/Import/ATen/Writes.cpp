//===- Writes.cpp - Converters that create and overwrite tensors ----------===//

#include "Aliases.h"
#include "Converter.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

using Sizes = SmallVector<Size>;
using MaybeDtype = std::optional<Dtype>;

//===----------------------------------------------------------------------===//
// New tensors, of sizes that are not all constants
//===----------------------------------------------------------------------===//

static Typed spread(Emitter &e, Typed fill, ArrayRef<Size> sizes, Dtype dtype) {
  return {e.broadcastTo(convertDtype(e, fill, dtype).value, sizes), dtype};
}

static Typed full(Emitter &e, const Sizes &sizes, Typed fill,
                  MaybeDtype dtype) {
  return spread(e, fill, sizes, dtype.value_or(fill.dtype));
}

static Typed scalarTensor(Emitter &e, Typed number, MaybeDtype dtype) {
  return full(e, {}, number, dtype.value_or(Dtype::Float32));
}

static Typed newFull(Emitter &e, Typed like, const Sizes &sizes, Typed fill,
                     MaybeDtype dtype) {
  return spread(e, fill, sizes, dtype.value_or(like.dtype));
}

static Typed fullLike(Emitter &e, Typed like, Typed fill, MaybeDtype dtype) {
  return newFull(e, like, getTensorType(like.value).getSizes(), fill, dtype);
}

template <int Fill>
static Typed filled(Emitter &e, const Sizes &sizes, MaybeDtype dtype) {
  return full(e, sizes, {e.scalar(Fill)}, dtype);
}

template <int Fill>
static Typed newFilled(Emitter &e, Typed like, const Sizes &sizes,
                       MaybeDtype dtype) {
  return newFull(e, like, sizes, {e.scalar(Fill)}, dtype);
}

template <int Fill>
static Typed filledLike(Emitter &e, Typed like, MaybeDtype dtype) {
  return fullLike(e, like, {e.scalar(Fill)}, dtype);
}

//===----------------------------------------------------------------------===//
// Writes
//===----------------------------------------------------------------------===//

static Typed copy(Emitter &e, Typed target, Typed source) {
  // An assignment may have leading axes of size 1 to spare.
  int64_t excess = getTensorType(source.value).getRank() -
                   getTensorType(target.value).getRank();
  source.value = e.squeeze(
      source.value, llvm::to_vector(llvm::seq(std::max<int64_t>(excess, 0))));
  if (isQuantized(target.dtype))
    return {e.fail("cannot assign to a tensor of quantized dtype")};
  if (source.value && excess >= 0)
    for (auto [axis, size] :
         llvm::enumerate(getTensorType(target.value).getSizes()))
      source.value =
          e.matchSize(source.value, static_cast<int64_t>(axis), size);
  return source.value ? fullLike(e, target, source, std::nullopt) : Typed();
}

static Typed zero(Emitter &e, Typed target) {
  return copy(e, target, {e.scalar(0)});
}

static Typed scatterToView(Emitter &e, Typed base, Value view, Typed source) {
  if (!view)
    return {};
  Value update = copy(e, {view, base.dtype}, source).value;
  return {writeThroughView(e, base.value, view, update), base.dtype};
}

static Typed sliceScatter(Emitter &e, Typed base, Typed source, int64_t dim,
                          std::optional<Size> start, std::optional<Size> end,
                          int64_t step) {
  return scatterToView(e, base, emitSlice(e, base.value, dim, start, end, step),
                       source);
}

static Typed selectScatter(Emitter &e, Typed base, Typed source, int64_t dim,
                           Size index) {
  return scatterToView(e, base, emitSelect(e, base.value, dim, index), source);
}

//===----------------------------------------------------------------------===//
// Views by strides
//===----------------------------------------------------------------------===//

/// Returns the view of `flat` as slices, if each stride divides the one before.
static std::optional<Value> viewAsSlices(Emitter &e, Value flat,
                                         const Ints &sizes, const Ints &strides,
                                         int64_t offset) {
  SmallVector<Size> outer;
  Ints counts, starts;
  int64_t span = getTensorType(flat).getSize(0).getStatic();
  auto addAxis = [&](int64_t count, int64_t stride) {
    if (stride < 1 || span % stride != 0 ||
        offset % span / stride + count > span / stride)
      return false;
    outer.push_back(span / stride);
    starts.push_back(offset % span / stride);
    counts.push_back(count);
    span = stride;
    return true;
  };
  for (auto [size, stride] : llvm::zip_equal(sizes, strides))
    if (size != 1 && !addAxis(size, stride))
      return std::nullopt;
  addAxis(1, 1);
  Value view = e.reshape(flat, outer);
  for (auto [axis, start, count] : llvm::enumerate(starts, counts))
    view = e.slice(view, static_cast<int64_t>(axis), start, count);
  return view;
}

static Value asStrided(Emitter &e, WholeMemory memory, const Ints &sizes,
                       const Ints &strides, std::optional<int64_t> offset) {
  Size length = getTensorType(memory.value).getNumElements();
  SmallVector<Size> shape(ArrayRef<int64_t>{sizes});
  if (!e.verifyAxisSize(getProduct(shape).getStatic()))
    return {};
  auto last = static_cast<double>(offset.value_or(0));
  for (auto [size, stride] : llvm::zip(sizes, strides))
    last += size < 1 || stride < 0
                ? HUGE_VAL
                : static_cast<double>(size - 1) * static_cast<double>(stride);
  if (!length.isStatic() || sizes.size() != strides.size() ||
      offset.value_or(0) < 0 || last >= static_cast<double>(length.getStatic()))
    return e.fail("these strides do not lie within a tensor of static size");

  Value flat = e.reshape(memory.value, length);
  if (auto view = viewAsSlices(e, flat, sizes, strides, offset.value_or(0)))
    return e.reshape(*view, shape);
  Ints positions;
  forEachIndex(sizes, [&](ArrayRef<int64_t> index) {
    positions.push_back(std::inner_product(
        index.begin(), index.end(), strides.begin(), offset.value_or(0)));
  });
  return e.reshape(e.take(flat, 0, positions), shape);
}

void aten::addWriteConverters(ConverterTable &table) {
  table.startGroup("Creating and assigning");
  table.add({"aten::zeros", "aten::empty"}, filled<0>);
  table.add({"aten::ones"}, filled<1>);
  table.add({"aten::full"}, full);
  table.add({"aten::scalar_tensor"}, scalarTensor);
  table.add({"aten::new_zeros", "aten::new_empty"}, newFilled<0>);
  table.add({"aten::new_ones"}, newFilled<1>);
  table.add({"aten::new_full"}, newFull);
  table.add({"aten::zeros_like", "aten::empty_like"}, filledLike<0>);
  table.add({"aten::ones_like"}, filledLike<1>);
  table.add({"aten::full_like"}, fullLike);
  table.add({"aten::copy", "aten::fill"}, copy);
  table.add({"aten::zero"}, zero);
  table.add({"aten::slice_scatter"}, sliceScatter);
  table.add({"aten::select_scatter"}, selectScatter);
  table.add({"aten::as_strided"}, asStrided, ResultKind::View);
}
