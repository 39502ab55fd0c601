//===- Node.h - What a reader hands to the importer -------------*- C++ -*-===//

#ifndef QTENSOR_IMPORT_NODE_H
#define QTENSOR_IMPORT_NODE_H

#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h"

#include "mlir/IR/Value.h"

#include <memory>
#include <variant>

namespace mlir::qtensor::aten {

/// A PyTorch tensor that the program computes. It is shared, as in PyTorch, so
/// that an in-place op changes `value` for everyone who holds the tensor.
struct Tensor {
  Value value;
  /// The scale and zero point of a tensor of quantized dtype, else null.
  QuantizerAttr quantizer;
  /// Where the memory has been written to. Views of one tensor share the list.
  std::shared_ptr<std::vector<Location>> writes =
      std::make_shared<std::vector<Location>>();
  /// How many of those `value` reflects. The rest went through other views.
  size_t numWritesSeen = 0;
};
using TensorRef = std::shared_ptr<Tensor>;

/// A tensor whose elements are known, such as a weight.
struct Constant {
  std::shared_ptr<const NDArray> values;
  /// Whether arithmetic with it would take an f32 tensor to a wider type.
  bool widensResult = false;
  bool isFloat32 = true;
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

/// An operand or the result of a node. `std::monostate` is `None`, and booleans
/// are integers. A `Size` is an integer that is known only at run time.
struct Argument
    : std::variant<std::monostate, int64_t, double, std::string, Size,
                   TensorRef, Constant, Sequence, Opaque, Poison> {
  using variant::variant;

  template <typename T>
  const T *getIf() const {
    return std::get_if<T>(this);
  }
};

/// One call of an op, such as `aten::add`, with the arguments of its schema.
/// Packed parameters are a list: the weight and the bias, and for a convolution
/// then its strides, padding, dilations and groups.
struct Node {
  std::string name;
  std::vector<Argument> arguments;
  Location loc;
};

} // namespace mlir::qtensor::aten

#endif // QTENSOR_IMPORT_NODE_H
