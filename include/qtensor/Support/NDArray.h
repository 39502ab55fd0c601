//===- NDArray.h - Dense arrays for compile-time arithmetic -----*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_NDARRAY_H
#define QTENSOR_SUPPORT_NDARRAY_H

#include "qtensor/Support/TypedArray.h"

#include <numeric>
#include <vector>

namespace mlir::qtensor {

/// A row-major array of doubles. A double holds every f32, and every integer
/// that the dialect allows, exactly, so one array type serves all of them.
class NDArray {
public:
  explicit NDArray(ArrayRef<int64_t> shape = {}, double fill = 0);

  /// Returns an array of `rank` axes of size 1.
  static NDArray scalar(int64_t rank, double value);
  /// Returns the array of `shape` whose elements `fn` gives.
  static NDArray tabulate(ArrayRef<int64_t> shape,
                          function_ref<double(ArrayRef<int64_t>)> fn);
  /// Returns `values` laid along `axis` of `rank` axes; the rest have size 1.
  static NDArray alongAxis(int64_t rank, int64_t axis, ArrayRef<double> values);

  static NDArray widen(const TypedArray &array);
  TypedArray narrow(Type elementType) const;
  static NDArray fromAttr(ElementsAttr attr) {
    return widen(TypedArray::fromAttr(attr));
  }
  ElementsAttr toAttr(Type elementType) const {
    return narrow(elementType).toAttr();
  }

  ArrayRef<int64_t> getShape() const { return shape; }
  int64_t getRank() const { return std::ssize(shape); }
  int64_t size() const { return std::ssize(values); }
  ArrayRef<double> getValues() const { return values; }
  MutableArrayRef<double> getValues() { return values; }

  /// Returns the position of the element at `index`. Axes of size 1 broadcast.
  int64_t flatten(ArrayRef<int64_t> index) const {
    int64_t flat = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      flat = flat * shape[axis] + (shape[axis] == 1 ? 0 : index[axis]);
    return flat;
  }
  double at(ArrayRef<int64_t> index) const { return values[flatten(index)]; }
  double &at(ArrayRef<int64_t> index) { return values[flatten(index)]; }

  /// Returns the value that all elements share, if there is one.
  std::optional<double> getSplatValue() const;
  /// Returns the least and greatest element, or zeros for an empty array.
  std::pair<double, double> getBounds() const;
  double getMagnitude() const;
  bool isFinite() const;
  /// Whether at most one axis is longer than 1.
  bool isVector() const;
  std::optional<int64_t> getFirstLongAxis() const;

  NDArray reshape(ArrayRef<int64_t> newShape) const;
  NDArray transpose(ArrayRef<int64_t> permutation) const;
  /// Returns the array whose element `i` is flat element `offset + i·strides`.
  NDArray gather(ArrayRef<int64_t> newShape, ArrayRef<int64_t> strides,
                 int64_t offset = 0) const;

  /// Returns the elements at `indices` along `axis`. Other axes broadcast.
  NDArray take(int64_t axis, const NDArray &indices) const;
  NDArray broadcastTo(ArrayRef<int64_t> newShape) const;
  static NDArray concat(ArrayRef<NDArray> parts, int64_t axis);
  /// Gives size 1 to each axis along which no element changes.
  NDArray unbroadcast() const;

  NDArray map(function_ref<double(double)> fn) const;
  NDArray roundToF32() const;
  /// Combines two arrays of one rank. Axes of size 1 broadcast.
  static NDArray zip(const NDArray &lhs, const NDArray &rhs,
                     function_ref<double(double, double)> fn);
  static NDArray select(const NDArray &condition, const NDArray &ifTrue,
                        const NDArray &ifFalse);

private:
  SmallVector<int64_t> shape;
  std::vector<double> values;
};

NDArray operator+(const NDArray &lhs, const NDArray &rhs);
NDArray operator-(const NDArray &lhs, const NDArray &rhs);
NDArray operator*(const NDArray &lhs, const NDArray &rhs);
NDArray operator/(const NDArray &lhs, const NDArray &rhs);

/// As in IEEE 754, NaN wins, and +0 is above -0.
double getMaximum(double lhs, double rhs);
double getMinimum(double lhs, double rhs);

/// Calls `fn` on each index of `shape`, in row-major order.
template <typename Fn>
void forEachIndex(ArrayRef<int64_t> shape, Fn &&fn) {
  if (llvm::is_contained(shape, 0))
    return;
  SmallVector<int64_t> index(shape.size(), 0);
  while (true) {
    fn(ArrayRef(index));
    int64_t axis = std::ssize(shape) - 1;
    for (; axis >= 0 && ++index[axis] == shape[axis]; --axis)
      index[axis] = 0;
    if (axis < 0)
      return;
  }
}

/// Copies `source[i . strides]` to `target`, for each index `i` of `shape`.
template <typename T>
void gatherElements(const T *source, ArrayRef<int64_t> shape,
                    ArrayRef<int64_t> strides, T *target) {
  // The last axes make one run, as far as their strides nest.
  int64_t length = 1, step = 0;
  for (; !shape.empty(); shape = shape.drop_back()) {
    int64_t stride = strides[shape.size() - 1];
    if (length == 1)
      step = stride;
    else if (shape.back() != 1 && stride != step * length)
      break;
    length *= shape.back();
  }
  forEachIndex(shape, [&](ArrayRef<int64_t> index) {
    int64_t first = std::inner_product(index.begin(), index.end(),
                                       strides.begin(), int64_t{0});
    for (int64_t position = 0; position < length; ++position)
      *target++ = source[first + position * step];
  });
}

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_NDARRAY_H
