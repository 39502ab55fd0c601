//===- Node.cpp - What a reader hands to the importer ---------------------===//

#include "qtensor/Import/Node.h"

#include "Dtypes.h"
#include "qtensor/Import/Decomposer.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

SmallVector<Size> Tensor::getSizes() const {
  SmallVector<Size> sizes = getTensorType(value).getSizes();
  sizes.pop_back_n(dtype == Dtype::Complex64);
  return sizes;
}

std::optional<Outline> aten::getOutline(const Argument &argument) {
  if (const auto *size = argument.getIf<Size>())
    return *size;
  const auto *tensor = argument.getIf<TensorRef>();
  if (!tensor || isQuantized((*tensor)->dtype))
    return std::nullopt;
  return TensorOutline{(*tensor)->dtype, (*tensor)->getSizes()};
}

void Argument::forEachLeaf(function_ref<void(const Argument &)> fn) const {
  const auto *sequence = getIf<Sequence>();
  if (!sequence)
    return fn(*this);
  for (const Argument &element : sequence->elements)
    element.forEachLeaf(fn);
}

void Argument::forEachTensor(function_ref<void(const TensorRef &)> fn) const {
  forEachLeaf([&](const Argument &leaf) {
    if (const auto *tensor = leaf.getIf<TensorRef>())
      fn(*tensor);
  });
}

std::string Argument::describe() const {
  if (const auto *flag = getIf<bool>())
    return *flag ? "True" : "False";
  if (const auto *integer = getIf<int64_t>())
    return std::to_string(*integer);
  if (const auto *real = getIf<double>())
    return llvm::formatv("{0}", *real);
  if (const auto *text = getIf<std::string>())
    return "'" + *text + "'";
  if (const auto *opaque = getIf<Opaque>())
    return opaque->description;
  if (const auto *constant = getIf<Constant>())
    return constant->dtype == Dtype::Float32
               ? "a constant tensor"
               : "a constant tensor of " + getName(constant->dtype);
  if (const auto *tensor = getIf<TensorRef>()) {
    if ((*tensor)->dtype == Dtype::Int64 &&
        getTensorType((*tensor)->value).getRank() == 0)
      return "an integer that is chosen at run time";
    if (isHalf((*tensor)->dtype) || (*tensor)->dtype == Dtype::Complex64)
      return "a tensor of " + getName((*tensor)->dtype);
    return isQuantized((*tensor)->dtype) ? "a quantized tensor" : "a tensor";
  }
  if (const auto *sequence = getIf<Sequence>()) {
    auto described =
        llvm::map_range(sequence->elements, std::mem_fn(&Argument::describe));
    return "[" + llvm::join(described, ", ") + "]";
  }
  if (getIf<Dim>())
    return "a dim";
  return getIf<Size>() ? "a run-time size" : "None";
}
