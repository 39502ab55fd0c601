//===- TypedArray.cpp - Constants in their own element type ---------------===//

#include "qtensor/Support/TypedArray.h"

#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

/// Calls `fn` with a value of the C++ integer that has the room of `type`.
template <typename Fn>
static void withInteger(Type type, Fn &&fn) {
  switch (getByteWidth(type)) {
  case 1:
    return type.isUnsignedInteger() ? fn(uint8_t()) : fn(int8_t());
  case 2:
    return fn(int16_t());
  case 4:
    return fn(int32_t());
  default:
    return fn(int64_t());
  }
}

void qtensor::widenElements(Type type, const void *bytes,
                            MutableArrayRef<double> values) {
  auto widen = [&]<typename T>(T, auto convert) {
    const T *first = static_cast<const T *>(bytes);
    std::transform(first, first + values.size(), values.begin(), convert);
  };
  if (type.isF32())
    return widen(float(), std::identity());
  if (type.isF64())
    return widen(double(), std::identity());
  if (auto half = dyn_cast<FloatType>(type))
    return widen(uint16_t(), [&format = half.getFloatSemantics()](auto bits) {
      return APFloat(format, APInt(16, bits)).convertToDouble();
    });
  if (type.isInteger(4))
    return widen(uint8_t(),
                 [](auto bits) { return llvm::SignExtend32<4>(bits); });
  withInteger(type, [&](auto integer) { widen(integer, std::identity()); });
}

void qtensor::narrowElements(Type type, ArrayRef<double> values, void *bytes) {
  auto narrow = [&]<typename T>(T, auto convert) {
    llvm::transform(values, static_cast<T *>(bytes), [&](double value) {
      return static_cast<T>(convert(value));
    });
  };
  if (type.isF32())
    return narrow(float(), std::identity());
  if (type.isF64())
    return narrow(double(), std::identity());
  if (auto half = dyn_cast<FloatType>(type))
    return narrow(uint16_t(), [&format = half.getFloatSemantics()](double x) {
      APFloat value(x);
      bool isInexact = false;
      value.convert(format, APFloat::rmNearestTiesToEven, &isInexact);
      return value.bitcastToAPInt().getZExtValue();
    });
  auto mask = llvm::maskTrailingOnes<uint64_t>(type.getIntOrFloatBitWidth());
  withInteger(type, [&](auto integer) {
    narrow(integer, [&](double x) { return static_cast<int64_t>(x) & mask; });
  });
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

TypedArray::TypedArray(ArrayRef<int64_t> shape, Type elementType,
                       const char *data)
    : shape(shape), elementType(elementType), width(getByteWidth(elementType)),
      data(data) {}

TypedArray::TypedArray(ArrayRef<int64_t> shape, Type elementType)
    : TypedArray(shape, elementType, nullptr) {
  memory.reset(new char[size() * width]());
  data = memory.get();
}

MutableArrayRef<char> TypedArray::getMutableBytes() {
  assert(memory && "an attribute cannot be written to");
  return {memory.get(), getBytes().size()};
}

LogicalResult
TypedArray::verifyAttr(ElementsAttr attr,
                       function_ref<InFlightDiagnostic()> emitError) {
  if (!isStorageType(attr.getElementType()))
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

TypedArray TypedArray::fromAttr(ElementsAttr attr) {
  ArrayRef<int64_t> shape = attr.getShapedType().getShape();
  Type type = attr.getElementType();
  if (auto blob = dyn_cast<DenseResourceElementsAttr>(attr)) {
    TypedArray array(shape, type, blob.getData().data());
    array.resource = attr;
    return array;
  }
  auto dense = cast<DenseElementsAttr>(attr);
  TypedArray array(shape, type, dense.getRawData().data());
  return dense.isSplat() && array.size() != 1
             ? array.gather(shape, SmallVector<int64_t>(shape.size(), 0))
             : array;
}

ElementsAttr TypedArray::toAttr() const {
  constexpr int64_t kMaxInlineElements = 16;
  auto type = RankedTensorType::get(shape, elementType);
  ArrayRef<char> bytes = getBytes();
  if (size() <= kMaxInlineElements)
    return DenseElementsAttr::getFromRawBuffer(type, bytes);
  if (resource)
    return DenseResourceElementsAttr::get(
        type, cast<DenseResourceElementsAttr>(resource).getRawHandle());
  // Naming a blob after its content keeps printed IR stable.
  uint64_t hash = llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
  return DenseResourceElementsAttr::get(
      type, "blob_" + llvm::utohexstr(hash >> 32, /*LowerCase=*/true),
      UnmanagedAsmResourceBlob::allocateWithAlign(
          bytes, alignof(int64_t),
          [keptAlive = memory](void *, size_t, size_t) {}));
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

double TypedArray::operator[](int64_t position) const {
  double value = 0;
  read(position, value);
  return value;
}

void TypedArray::copyFrom(int64_t first, const TypedArray &source,
                          ArrayRef<int64_t> positions) {
  if (source.elementType != elementType) {
    TypedArray taken(std::ssize(positions), source.elementType);
    taken.copyFrom(0, source, positions);
    return write(first, NDArray::widen(taken).getValues());
  }
  withInteger(elementType, [&]<typename T>(T) {
    const T *from = reinterpret_cast<const T *>(source.data);
    T *to = reinterpret_cast<T *>(getMutableBytes().data()) + first;
    for (int64_t position : positions)
      *to++ = position == kZero ? T() : from[position];
  });
}

void TypedArray::forEachChunk(
    int64_t runLength,
    function_ref<void(int64_t, MutableArrayRef<double>)> fn) const {
  std::array<double, 2048> chunk;
  for (int64_t first = 0, end = size(); first < end;) {
    MutableArrayRef<double> values =
        MutableArrayRef(chunk).take_front(runLength - first % runLength);
    read(first, values);
    fn(first, values);
    first += std::ssize(values);
  }
}

TypedArray
TypedArray::map(Type type, int64_t runLength,
                function_ref<void(int64_t, MutableArrayRef<double>)> fn) const {
  TypedArray result(shape, type);
  forEachChunk(runLength, [&](int64_t first, MutableArrayRef<double> values) {
    fn(first, values);
    result.write(first, values);
  });
  return result;
}

TypedArray TypedArray::zip(const NDArray &other, Type type,
                           function_ref<double(double, double)> fn) const {
  if (size() == 0)
    return {shape, type};
  // Along the last axes, `other` is either one number or has them all.
  int64_t length = 1, step = 0;
  for (auto [size, otherSize] :
       llvm::reverse(llvm::zip_equal(shape, other.getShape()))) {
    if (length == 1)
      step = otherSize != 1;
    else if (size != 1 && step != (otherSize != 1))
      break;
    length *= size;
  }
  SmallVector<int64_t> strides = computeStrides(shape);
  return map(type, length, [&](int64_t first, MutableArrayRef<double> values) {
    const double *next =
        &other.getValues()[other.flatten(delinearize(first, strides))];
    for (double &value : values)
      value = fn(value, *std::exchange(next, next + step));
  });
}

TypedArray TypedArray::convert(Type type) const {
  return type == elementType
             ? *this
             : map(type, size(), [](int64_t, ArrayRef<double>) {});
}

std::pair<double, double> TypedArray::getBounds() const {
  double least = size() == 0 ? 0 : (*this)[0], greatest = least;
  forEachChunk(size(), [&](int64_t, ArrayRef<double> values) {
    for (double value : values) {
      least = std::min(least, value);
      greatest = std::max(greatest, value);
    }
  });
  return {least, greatest};
}

bool TypedArray::allOf(function_ref<bool(double)> predicate) const {
  bool holds = true;
  forEachChunk(size(), [&](int64_t, ArrayRef<double> values) {
    holds = holds && llvm::all_of(values, predicate);
  });
  return holds;
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

TypedArray TypedArray::reshape(ArrayRef<int64_t> newShape) const {
  assert(ShapedType::getNumElements(newShape) == size() && "sizes must match");
  TypedArray result = *this;
  result.shape = llvm::to_vector(newShape);
  return result;
}

TypedArray TypedArray::bitcast(Type type) const {
  assert(getByteWidth(type) == width && "widths must match");
  TypedArray result = *this;
  result.elementType = type;
  return result;
}

TypedArray TypedArray::gather(ArrayRef<int64_t> newShape,
                              ArrayRef<int64_t> strides, int64_t offset) const {
  TypedArray result(newShape, elementType);
  withInteger(elementType, [&]<typename T>(T) {
    gatherElements(reinterpret_cast<const T *>(data) + offset, newShape,
                   strides, reinterpret_cast<T *>(result.memory.get()));
  });
  return result;
}

TypedArray TypedArray::transpose(ArrayRef<int64_t> permutation) const {
  return gather(applyPermutation(shape, permutation),
                applyPermutation(computeStrides(shape), permutation));
}

/// Returns row-major strides, which are 0 along the axes of size 1.
static SmallVector<int64_t> getBroadcastStrides(ArrayRef<int64_t> shape) {
  SmallVector<int64_t> strides = computeStrides(shape);
  for (auto [size, stride] : llvm::zip_equal(shape, strides))
    stride = size == 1 ? 0 : stride;
  return strides;
}

TypedArray TypedArray::broadcastTo(ArrayRef<int64_t> newShape) const {
  return getShape() == newShape ? *this
                                : gather(newShape, getBroadcastStrides(shape));
}

TypedArray TypedArray::take(int64_t axis, const NDArray &indices) const {
  SmallVector<int64_t> newShape(indices.getShape());
  for (auto [position, size] : llvm::enumerate(newShape))
    if (size == 1 && std::cmp_not_equal(position, axis))
      size = shape[position];
  SmallVector<int64_t> strides = getBroadcastStrides(shape);
  int64_t step = std::exchange(strides[axis], 0);
  auto last = static_cast<double>(shape[axis] - 1);
  TypedArray result(newShape, elementType);
  char *next = result.memory.get();
  forEachIndex(newShape, [&](ArrayRef<int64_t> index) {
    int64_t source =
        std::inner_product(index.begin(), index.end(), strides.begin(),
                           int64_t{0}) +
        static_cast<int64_t>(std::clamp(indices.at(index), 0.0, last)) * step;
    next = std::copy_n(data + source * width, width, next);
  });
  return result;
}

TypedArray TypedArray::concat(ArrayRef<TypedArray> parts, int64_t axis) {
  SmallVector<int64_t> shape = parts.front().shape;
  for (const TypedArray &part : parts.drop_front())
    shape[axis] += part.shape[axis];
  TypedArray result(shape, parts.front().elementType);
  int64_t numRows =
      ShapedType::getNumElements(ArrayRef(shape).take_front(axis));
  char *next = result.memory.get();
  for (int64_t row : llvm::seq(numRows)) {
    for (const TypedArray &part : parts) {
      int64_t length = std::ssize(part.getBytes()) / numRows;
      next = std::copy_n(part.data + row * length, length, next);
    }
  }
  return result;
}
