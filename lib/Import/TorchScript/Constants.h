//===- Constants.h - What the reader knows of constant tensors --*- C++ -*-===//

#ifndef QTENSOR_LIB_IMPORT_TORCHSCRIPT_CONSTANTS_H
#define QTENSOR_LIB_IMPORT_TORCHSCRIPT_CONSTANTS_H

#include "qtensor/Import/Importer.h"

#include <ATen/core/ivalue.h>

namespace mlir::qtensor::aten {

/// Returns null for anything but a tensor with memory.
const c10::StorageImpl *getMemory(const c10::IValue &value);

/// Follows the tensors that LibTorch computes: the step of those that have been
/// rounded, and the variable that stands for those that have been written to.
class Constants {
public:
  explicit Constants(Importer &importer) : importer(importer) {}

  /// Returns the steps that the result of the op `name` will suggest.
  std::vector<double> predictSteps(StringRef name,
                                   ArrayRef<c10::IValue> inputs) const;
  void recordSteps(const c10::IValue &result, std::vector<double> steps);
  std::vector<double> getSteps(const at::Tensor &tensor) const;

  /// A trace holds a Python number as a tensor with no axes, and an archive
  /// forgets that it was one. This says so of `value`, if it may be.
  void recordNumber(const c10::IValue &value);
  bool isNumber(const c10::IValue &value) const;
  /// Returns such a tensor in the form that PyTorch promotes as a number.
  c10::IValue wrapIfNumber(const c10::IValue &value) const;

  /// Whether `tensor` would lose no eps by becoming a variable.
  bool isPlain(const at::Tensor &tensor) const;
  /// From now on the memory of `tensor` is a variable of the importer.
  void makeVariable(const at::Tensor &tensor, bool isLocal, Location loc);
  /// Whether `value` is, or holds, a view of a variable.
  bool isVariable(const c10::IValue &value) const;

  /// Quantized tensors, and so packed weights, become constants of the
  /// importer.
  Argument toArgument(const c10::IValue &value, Location loc);

private:
  Argument fromTensor(const at::Tensor &tensor, Location loc);

  Importer &importer;
  /// A weak reference keeps an address from being reused, and frees the data.
  DenseMap<const c10::TensorImpl *,
           std::pair<std::optional<c10::WeakIValue>, std::vector<double>>>
      steps;
  DenseMap<const c10::StorageImpl *, std::pair<c10::Storage, Argument>>
      variables;
  DenseMap<const c10::TensorImpl *, at::Tensor> numbers;
};

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_TORCHSCRIPT_CONSTANTS_H
