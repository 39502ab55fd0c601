//===- TypedArray.h - Constants in their own element type -------*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_TYPEDARRAY_H
#define QTENSOR_SUPPORT_TYPEDARRAY_H

#include "qtensor/Support/ElementTypeUtils.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/Diagnostics.h"

#include <memory>

namespace mlir::qtensor {

class NDArray;

/// Convert between raw elements and doubles, which hold every float and every
/// code exactly. Signless integers count as signed, and wrap. An `i4` has the
/// low bits of a byte of its own, as in MLIR's attributes.
void widenElements(Type type, const void *bytes,
                   MutableArrayRef<double> values);
void narrowElements(Type type, ArrayRef<double> values, void *bytes);

/// A row-major array that keeps its elements in their own type. It is a handle:
/// copies, reshapes and attributes share the memory. Code that may meet weights
/// uses this, since an `NDArray` of them would take up to eight times the room.
class TypedArray {
public:
  /// Returns an array of zeros, to be filled before it is shared.
  TypedArray(ArrayRef<int64_t> shape, Type elementType);

  /// Checks that `attr` is one that `fromAttr` can read.
  static LogicalResult verifyAttr(ElementsAttr attr,
                                  function_ref<InFlightDiagnostic()> emitError);
  static TypedArray fromAttr(ElementsAttr attr);
  /// Small arrays are held inline, and the rest as resource blobs.
  ElementsAttr toAttr() const;

  ArrayRef<int64_t> getShape() const { return shape; }
  int64_t getRank() const { return std::ssize(shape); }
  int64_t size() const { return ShapedType::getNumElements(shape); }
  Type getElementType() const { return elementType; }
  ArrayRef<char> getBytes() const { return {data, size_t(size() * width)}; }
  /// Only for an array that has been created, and not yet shared.
  MutableArrayRef<char> getMutableBytes();

  /// These take the flat position of the first element.
  void read(int64_t first, MutableArrayRef<double> values) const {
    widenElements(elementType, data + first * width, values);
  }
  void write(int64_t first, ArrayRef<double> values) {
    narrowElements(elementType, values, &getMutableBytes()[first * width]);
  }
  /// Writes the elements of `source` at its flat `positions`, or 0 for `kZero`.
  void copyFrom(int64_t first, const TypedArray &source,
                ArrayRef<int64_t> positions);
  static constexpr int64_t kZero = -1;
  double operator[](int64_t position) const;

  /// Calls `fn` on all elements in order, a few thousand at a time, with the
  /// position of the first. No chunk crosses a multiple of `runLength`.
  void forEachChunk(
      int64_t runLength,
      function_ref<void(int64_t first, MutableArrayRef<double>)> fn) const;
  /// Returns the array of `type` into which `fn` turns those chunks.
  TypedArray
  map(Type type, int64_t runLength,
      function_ref<void(int64_t first, MutableArrayRef<double>)> fn) const;

  /// Returns the array of `type` that `fn` gives for each element and its own
  /// of `other`, which broadcasts over this one.
  TypedArray zip(const NDArray &other, Type type,
                 function_ref<double(double, double)> fn) const;
  /// Returns the same numbers in `type`, which is free if they have it.
  TypedArray convert(Type type) const;

  /// Returns the least and greatest element, or zeros for an empty array.
  std::pair<double, double> getBounds() const;
  double getMagnitude() const {
    auto [least, greatest] = getBounds();
    return std::max(-least, greatest);
  }
  bool allOf(function_ref<bool(double)> predicate) const;

  /// Returns the same bytes under another shape, or as a type of equal width.
  TypedArray reshape(ArrayRef<int64_t> newShape) const;
  TypedArray bitcast(Type type) const;
  /// Returns the array whose element `i` is flat element `offset + i .
  /// strides`.
  TypedArray gather(ArrayRef<int64_t> newShape, ArrayRef<int64_t> strides,
                    int64_t offset = 0) const;
  TypedArray transpose(ArrayRef<int64_t> permutation) const;
  TypedArray broadcastTo(ArrayRef<int64_t> newShape) const;
  /// Returns the elements at `indices` along `axis`. Other axes broadcast.
  TypedArray take(int64_t axis, const NDArray &indices) const;
  static TypedArray concat(ArrayRef<TypedArray> parts, int64_t axis);

private:
  TypedArray(ArrayRef<int64_t> shape, Type elementType, const char *data);

  SmallVector<int64_t> shape;
  Type elementType;
  int64_t width;
  const char *data;
  /// What owns `data`: one of these, or else an inline attribute.
  std::shared_ptr<char[]> memory;
  ElementsAttr resource;
};

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_TYPEDARRAY_H
