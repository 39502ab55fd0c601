//===- Node.h - What a reader hands to the importer -------------*- C++ -*-===//

#ifndef QTENSOR_IMPORT_NODE_H
#define QTENSOR_IMPORT_NODE_H

#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h"

#include "mlir/IR/Value.h"

#include <memory>
#include <variant>

namespace mlir::qtensor::aten {

/// PyTorch's `ScalarType`, by its numbers. Others than these may occur.
enum class Dtype : uint8_t {
  UInt8 = 0,
  Int8 = 1,
  Int16 = 2,
  Int32 = 3,
  Int64 = 4,
  Float16 = 5,
  Float32 = 6,
  Float64 = 7,
  Complex64 = 9,
  Bool = 11,
  QInt8 = 12,
  QUInt8 = 13,
  BFloat16 = 15,
  UInt16 = 27,
};

struct Memory;

/// A PyTorch tensor that the program computes. It is shared, as in PyTorch, so
/// that an in-place op changes `value` for everyone who holds the tensor.
struct Tensor {
  /// Reals, whatever the dtype. A complex one has its parts in one more axis.
  Value value;
  Dtype dtype = Dtype::Float32;
  /// If this is set, the tensor holds codes, and `value` is what they stand
  /// for.
  QuantizerAttr quantizer = {};
  /// Views of one tensor share this.
  std::shared_ptr<Memory> memory = {};
  /// The contents of `memory` that `value` is a view of, which a write through
  /// another view leaves behind.
  Value viewed = {};

  /// Returns the sizes that PyTorch sees.
  SmallVector<Size> getSizes() const;
};
using TensorRef = std::shared_ptr<Tensor>;

/// A tensor whose elements are known, such as a weight.
struct Constant {
  /// In any type that holds them.
  TypedArray values;
  Dtype dtype = Dtype::Float32;
  /// If the model has rounded the tensor in plain arithmetic, the step that
  /// this suggests, or one for each index along some axis. It may be wrong.
  std::vector<double> steps = {};
  /// Whether this is a Python number that a trace holds as a tensor. It then
  /// has a number's say in a result's dtype.
  bool isNumber = false;
};

/// A first-class dim.
struct Dim {
  Value value;
};

/// Stands for the result of a node that failed. Whatever depends on it is
/// skipped in silence, so that each problem is reported once.
struct Poison {};

/// A value that no converter looks at, such as a device.
struct Opaque {
  std::string description;
};

struct Argument;

struct Sequence {
  enum class Kind : uint8_t { List, Tuple, Dict };
  Kind kind = Kind::List;
  std::vector<Argument> elements;
  std::vector<std::string> keys = {};
};

/// An operand or the result of a node. `std::monostate` is `None`. A `Size` is
/// an integer that is known only at run time. Any other number that depends on
/// an input is a tensor with no axes.
struct Argument
    : std::variant<std::monostate, bool, int64_t, double, std::string, Size,
                   TensorRef, Constant, Dim, Sequence, Opaque, Poison> {
  using variant::variant;

  template <typename T>
  const T *getIf() const {
    return std::get_if<T>(this);
  }

  /// Calls `fn` on this or, if it is a sequence, on all that it holds.
  void forEachLeaf(function_ref<void(const Argument &)> fn) const;
  void forEachTensor(function_ref<void(const TensorRef &)> fn) const;
  /// Returns words for a diagnostic.
  std::string describe() const;
};

/// One call of an op, such as `aten::add`, with the arguments of its schema.
/// Packed parameters are a list: the weight and the bias. A convolution's go on
/// with its strides, padding, dilations, groups and output padding, and a
/// linear layer's with whether its engine heeds `reduce_range`. A recurrent
/// cell's are two linear layers and that flag, and an embedding's are its
/// codes, scales and offsets.
struct Node {
  std::string name;
  std::vector<Argument> arguments;
  Location loc;
};

} // namespace mlir::qtensor::aten

#endif // QTENSOR_IMPORT_NODE_H
