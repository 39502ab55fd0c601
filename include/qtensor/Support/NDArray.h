//===- NDArray.h - Dense arrays for compile-time arithmetic -----*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_NDARRAY_H
#define QTENSOR_SUPPORT_NDARRAY_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Support/LLVM.h"

#include <vector>

namespace mlir::qtensor {

/// A row-major array of doubles. A double holds every f32, and every integer
/// that the dialect allows, exactly, so one array type serves all of them.
class NDArray {
public:
  explicit NDArray(ArrayRef<int64_t> shape = {}, double fill = 0);

  /// Returns an array of `rank` axes of size 1.
  static NDArray scalar(int64_t rank, double value);
  /// Returns `values` laid along `axis` of `rank` axes; the rest have size 1.
  static NDArray alongAxis(int64_t rank, int64_t axis, ArrayRef<double> values);

  /// Checks that `attr` is one that `fromAttr` can read.
  static LogicalResult verifyAttr(ElementsAttr attr,
                                  function_ref<InFlightDiagnostic()> emitError);
  static NDArray fromAttr(ElementsAttr attr);
  /// Small arrays are held inline, and the rest as resource blobs.
  ElementsAttr toAttr(Type elementType) const;

  /// Reads and writes raw elements. Signless integers count as signed.
  static NDArray fromBytes(ArrayRef<int64_t> shape, Type elementType,
                           const void *bytes);
  void toBytes(Type elementType, void *bytes) const;

  ArrayRef<int64_t> getShape() const { return shape; }
  int64_t getRank() const { return std::ssize(shape); }
  int64_t size() const { return std::ssize(values); }
  ArrayRef<double> getValues() const { return values; }
  MutableArrayRef<double> getValues() { return values; }

  /// Returns the element at `index`. Axes of size 1 broadcast.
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
  /// Combines two arrays of one rank. Axes of size 1 broadcast.
  static NDArray zip(const NDArray &lhs, const NDArray &rhs,
                     function_ref<double(double, double)> fn);
  static NDArray select(const NDArray &condition, const NDArray &ifTrue,
                        const NDArray &ifFalse);

private:
  int64_t flatten(ArrayRef<int64_t> index) const {
    int64_t flat = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      flat = flat * shape[axis] + (shape[axis] == 1 ? 0 : index[axis]);
    return flat;
  }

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

/// Returns the number of bytes that a scalar of `type` takes in memory.
inline int64_t getByteWidth(Type type) {
  return type.getIntOrFloatBitWidth() / 8;
}

/// Wraps raw row-major data of `type` in a resource blob, which copies it.
ElementsAttr getResourceAttr(ShapedType type, ArrayRef<char> bytes);

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_NDARRAY_H
