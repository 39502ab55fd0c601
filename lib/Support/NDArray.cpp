//===- NDArray.cpp - Dense arrays for compile-time arithmetic -------------===//

#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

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

NDArray NDArray::tabulate(ArrayRef<int64_t> shape,
                          function_ref<double(ArrayRef<int64_t>)> fn) {
  NDArray result(shape);
  double *next = result.values.data();
  forEachIndex(shape, [&](ArrayRef<int64_t> index) { *next++ = fn(index); });
  return result;
}

NDArray NDArray::widen(const TypedArray &array) {
  NDArray result(array.getShape());
  array.read(0, result.values);
  return result;
}

TypedArray NDArray::narrow(Type elementType) const {
  TypedArray result(shape, elementType);
  narrowElements(elementType, values, result.getMutableBytes().data());
  return result;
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
NDArray NDArray::reshape(ArrayRef<int64_t> newShape) const {
  assert(ShapedType::getNumElements(newShape) == size() && "sizes must match");
  NDArray result = *this;
  result.shape = llvm::to_vector(newShape);
  return result;
}

NDArray NDArray::transpose(ArrayRef<int64_t> permutation) const {
  return gather(applyPermutation(shape, permutation),
                applyPermutation(computeStrides(shape), permutation));
}

NDArray NDArray::gather(ArrayRef<int64_t> newShape, ArrayRef<int64_t> strides,
                        int64_t offset) const {
  NDArray result(newShape);
  gatherElements(values.data() + offset, newShape, strides,
                 result.values.data());
  return result;
}

NDArray NDArray::broadcastTo(ArrayRef<int64_t> newShape) const {
  if (getShape() == newShape)
    return *this;
  SmallVector<int64_t> strides = computeStrides(shape);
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

NDArray NDArray::roundToF32() const {
  return map([](double value) { return static_cast<float>(value); });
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
