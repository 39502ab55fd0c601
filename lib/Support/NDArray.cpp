//===- NDArray.cpp - Dense arrays for compile-time arithmetic -------------===//

#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

/// Constants up to this many elements are held, and so printed, inline.
constexpr int64_t kMaxInlineElements = 16;

/// Calls `fn` with a value of the C++ type that stores `type`, if there is one.
template <typename Fn>
static bool withStorageType(Type type, Fn &&fn) {
  if (type.isF32())
    fn(float());
  else if (type.isF64())
    fn(double());
  else if (type.isUnsignedInteger(8))
    fn(uint8_t());
  else if (type.isSignlessInteger(8))
    fn(int8_t());
  else if (type.isSignlessInteger(16))
    fn(int16_t());
  else if (type.isSignlessInteger(32))
    fn(int32_t());
  else if (type.isSignlessInteger(64))
    fn(int64_t());
  else
    return false;
  return true;
}

NDArray::NDArray(ArrayRef<int64_t> shape, double fill)
    : shape(shape), values(ShapedType::getNumElements(shape), fill) {}

NDArray NDArray::scalar(int64_t rank, double value) {
  return NDArray(SmallVector<int64_t>(rank, 1), value);
}

NDArray NDArray::alongAxis(int64_t rank, int64_t axis,
                           ArrayRef<double> values) {
  NDArray result = scalar(rank, 0);
  result.shape[axis] = std::ssize(values);
  result.values = values;
  return result;
}

//===----------------------------------------------------------------------===//
// Attributes and raw bytes
//===----------------------------------------------------------------------===//

LogicalResult
NDArray::verifyAttr(ElementsAttr attr,
                    function_ref<InFlightDiagnostic()> emitError) {
  if (!withStorageType(attr.getElementType(), [](auto) {}))
    return emitError() << "has an unsupported element type "
                       << attr.getElementType();
  if (isa<DenseElementsAttr>(attr))
    return success();
  auto resource = dyn_cast<DenseResourceElementsAttr>(attr);
  if (!resource)
    return emitError() << "must be a dense or dense_resource attribute";
  int64_t expected =
      attr.getNumElements() * getByteWidth(attr.getElementType());
  if (std::ssize(resource.getData()) != expected)
    return emitError() << "needs " << expected << " bytes, but resource '"
                       << resource.getRawHandle().getKey() << "' holds "
                       << resource.getData().size();
  return success();
}

NDArray NDArray::fromAttr(ElementsAttr attr) {
  ArrayRef<int64_t> shape = attr.getShapedType().getShape();
  Type type = attr.getElementType();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(attr))
    return fromBytes(shape, type, resource.getData().data());
  auto dense = cast<DenseElementsAttr>(attr);
  const char *bytes = dense.getRawData().data();
  if (dense.isSplat())
    return NDArray(shape, fromBytes({}, type, bytes).values.front());
  return fromBytes(shape, type, bytes);
}

ElementsAttr NDArray::toAttr(Type elementType) const {
  auto type = RankedTensorType::get(shape, elementType);
  std::vector<char> bytes(size() * getByteWidth(elementType));
  toBytes(elementType, bytes.data());
  if (size() <= kMaxInlineElements)
    return DenseElementsAttr::getFromRawBuffer(type, bytes);
  return getResourceAttr(type, bytes);
}

ElementsAttr qtensor::getResourceAttr(ShapedType type, ArrayRef<char> bytes) {
  // Naming a blob after its content keeps printed IR stable.
  uint64_t hash = llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
  return DenseResourceElementsAttr::get(
      type, "blob_" + llvm::utohexstr(hash >> 32, /*LowerCase=*/true),
      HeapAsmResourceBlob::allocateAndCopyWithAlign(bytes, alignof(int64_t)));
}

NDArray NDArray::fromBytes(ArrayRef<int64_t> shape, Type elementType,
                           const void *bytes) {
  NDArray result(shape);
  withStorageType(elementType, [&]<typename T>(T) {
    std::copy_n(static_cast<const T *>(bytes), result.size(),
                result.values.begin());
  });
  return result;
}

void NDArray::toBytes(Type elementType, void *bytes) const {
  withStorageType(elementType, [&]<typename T>(T) {
    // Integers go through i64, so that values too wide for `T` wrap.
    using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    llvm::transform(values, static_cast<T *>(bytes), [](double value) {
      return static_cast<T>(static_cast<Wide>(value));
    });
  });
}

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

std::optional<double> NDArray::getSplatValue() const {
  if (values.empty() || !llvm::all_equal(values))
    return std::nullopt;
  return values.front();
}

std::pair<double, double> NDArray::getBounds() const {
  if (values.empty())
    return {0, 0};
  auto [least, greatest] = std::ranges::minmax(values);
  return {least, greatest};
}

double NDArray::getMagnitude() const {
  auto [least, greatest] = getBounds();
  return std::max(-least, greatest);
}

bool NDArray::isVector() const {
  return llvm::count(shape, 1) + 1 >= getRank();
}

std::optional<int64_t> NDArray::getFirstLongAxis() const {
  for (auto [axis, size] : llvm::enumerate(shape))
    if (size != 1)
      return axis;
  return std::nullopt;
}

bool NDArray::isFinite() const {
  return llvm::all_of(values, [](double v) { return std::isfinite(v); });
}

//===----------------------------------------------------------------------===//
// Movement and arithmetic
//===----------------------------------------------------------------------===//

/// Unlike `computeStrides`, this accepts empty axes.
static SmallVector<int64_t> getRowMajorStrides(ArrayRef<int64_t> shape) {
  SmallVector<int64_t> strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

NDArray NDArray::reshape(ArrayRef<int64_t> newShape) const {
  assert(ShapedType::getNumElements(newShape) == size() && "sizes must match");
  NDArray result = *this;
  result.shape = llvm::to_vector(newShape);
  return result;
}

NDArray NDArray::transpose(ArrayRef<int64_t> permutation) const {
  return gather(applyPermutation(shape, permutation),
                applyPermutation(getRowMajorStrides(shape), permutation));
}

NDArray NDArray::gather(ArrayRef<int64_t> newShape, ArrayRef<int64_t> strides,
                        int64_t offset) const {
  // The last axes make one run, as far as their strides nest.
  int64_t length = 1, step = 0;
  ArrayRef<int64_t> outer = newShape;
  for (; !outer.empty(); outer = outer.drop_back()) {
    int64_t stride = strides[outer.size() - 1];
    if (length == 1)
      step = stride;
    else if (outer.back() != 1 && stride != step * length)
      break;
    length *= outer.back();
  }
  NDArray result(newShape);
  double *next = result.values.data();
  forEachIndex(outer, [&](ArrayRef<int64_t> index) {
    int64_t first =
        std::inner_product(index.begin(), index.end(), strides.begin(), offset);
    for (int64_t position : llvm::seq(length))
      *next++ = values[first + position * step];
  });
  return result;
}

NDArray NDArray::broadcastTo(ArrayRef<int64_t> newShape) const {
  if (getShape() == newShape)
    return *this;
  SmallVector<int64_t> strides = getRowMajorStrides(shape);
  for (auto [size, stride] : llvm::zip_equal(shape, strides))
    if (size == 1)
      stride = 0;
  return gather(newShape, strides);
}

NDArray NDArray::take(int64_t axis, const NDArray &indices) const {
  SmallVector<int64_t> newShape(indices.shape), source;
  for (auto [position, size] : llvm::enumerate(newShape))
    if (size == 1 && std::cmp_not_equal(position, axis))
      size = shape[position];
  NDArray result(newShape);
  auto last = static_cast<double>(shape[axis] - 1);
  forEachIndex(newShape, [&](ArrayRef<int64_t> index) {
    source.assign(index.begin(), index.end());
    source[axis] =
        static_cast<int64_t>(std::clamp(indices.at(index), 0.0, last));
    result.at(index) = at(source);
  });
  return result;
}

NDArray NDArray::concat(ArrayRef<NDArray> parts, int64_t axis) {
  NDArray result = parts.front();
  result.values.clear();
  result.shape[axis] = 0;
  for (const NDArray &part : parts)
    result.shape[axis] += part.shape[axis];
  int64_t numRows =
      ShapedType::getNumElements(result.getShape().take_front(axis));
  for (int64_t row : llvm::seq(numRows)) {
    for (const NDArray &part : parts) {
      int64_t length = part.size() / numRows;
      llvm::append_range(result.values,
                         part.getValues().slice(row * length, length));
    }
  }
  return result;
}

NDArray NDArray::unbroadcast() const {
  NDArray result = *this;
  for (int64_t axis : llvm::seq(getRank())) {
    NDArray first = result.take(axis, scalar(getRank(), 0));
    if (first.broadcastTo(result.shape).values == result.values)
      result = std::move(first);
  }
  return result;
}

NDArray NDArray::map(function_ref<double(double)> fn) const {
  NDArray result = *this;
  llvm::transform(values, result.values.begin(), fn);
  return result;
}

NDArray NDArray::zip(const NDArray &lhs, const NDArray &rhs,
                     function_ref<double(double, double)> fn) {
  SmallVector<int64_t> shape;
  for (auto [left, right] : llvm::zip_equal(lhs.shape, rhs.shape))
    shape.push_back(left == 1 ? right : left);
  NDArray result = lhs.broadcastTo(shape);
  NDArray other = rhs.broadcastTo(shape);
  std::ranges::transform(result.values, other.values, result.values.begin(),
                         fn);
  return result;
}

NDArray NDArray::select(const NDArray &condition, const NDArray &ifTrue,
                        const NDArray &ifFalse) {
  NDArray result = condition + ifTrue + ifFalse;
  forEachIndex(result.shape, [&](ArrayRef<int64_t> index) {
    result.at(index) = (condition.at(index) != 0 ? ifTrue : ifFalse).at(index);
  });
  return result;
}

double qtensor::getMaximum(double lhs, double rhs) {
  if (std::isnan(lhs) || (lhs == rhs && std::signbit(rhs)))
    return lhs;
  return lhs > rhs ? lhs : rhs;
}

double qtensor::getMinimum(double lhs, double rhs) {
  return -getMaximum(-lhs, -rhs);
}

NDArray qtensor::operator+(const NDArray &lhs, const NDArray &rhs) {
  return NDArray::zip(lhs, rhs, std::plus<>());
}

NDArray qtensor::operator-(const NDArray &lhs, const NDArray &rhs) {
  return NDArray::zip(lhs, rhs, std::minus<>());
}

NDArray qtensor::operator*(const NDArray &lhs, const NDArray &rhs) {
  return NDArray::zip(lhs, rhs, std::multiplies<>());
}

NDArray qtensor::operator/(const NDArray &lhs, const NDArray &rhs) {
  return NDArray::zip(lhs, rhs, std::divides<>());
}
