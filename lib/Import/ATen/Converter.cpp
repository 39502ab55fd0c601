//===- Converter.cpp - The table of ATen converters -----------------------===//

#include "Converter.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

const ConverterTable &ConverterTable::get() {
  static const ConverterTable table = [] {
    ConverterTable all;
    addShapeConverters(all);
    addArithmeticConverters(all);
    addContractionConverters(all);
    addPoolingConverters(all);
    addQuantizationConverters(all);
    return all;
  }();
  return table;
}

ArrayRef<Converter> ConverterTable::lookup(StringRef name) const {
  auto found = converters.find(name);
  return found == converters.end() ? ArrayRef<Converter>() : found->second;
}

//===----------------------------------------------------------------------===//
// Arguments
//===----------------------------------------------------------------------===//

bool aten::unpack(Emitter &emitter, const Argument &argument, Value &tensor) {
  double number = 0;
  if (const auto *computed = argument.getIf<TensorRef>())
    tensor = (*computed)->value;
  else if (const auto *constant = argument.getIf<Constant>())
    tensor =
        constant->widensResult ? Value() : emitter.constant(*constant->values);
  else if (unpack(emitter, argument, number))
    tensor = emitter.scalar(number);
  return static_cast<bool>(tensor);
}

bool aten::unpack(Emitter &, const Argument &argument, Quantized &tensor) {
  if (const auto *computed = argument.getIf<TensorRef>())
    tensor = {(*computed)->value, (*computed)->quantizer};
  return static_cast<bool>(tensor.quantizer);
}

bool aten::unpack(Emitter &, const Argument &argument, NDArray &constant) {
  if (const auto *tensor = argument.getIf<Constant>())
    constant = *tensor->values;
  else if (const auto *real = argument.getIf<double>())
    constant = NDArray({}, *real);
  else if (const auto *integer = argument.getIf<int64_t>())
    constant = NDArray({}, static_cast<double>(*integer));
  else
    return false;
  return true;
}

/// A trace holds many numbers as tensors of one element.
bool aten::unpack(Emitter &emitter, const Argument &argument, double &number) {
  NDArray constant;
  if (!unpack(emitter, argument, constant) || constant.size() != 1)
    return false;
  number = constant.getValues().front();
  return true;
}

bool aten::unpack(Emitter &emitter, const Argument &argument,
                  int64_t &integer) {
  if (const auto *exact = argument.getIf<int64_t>()) {
    integer = *exact;
    return true;
  }
  double number = 0;
  if (!unpack(emitter, argument, number) || number != std::floor(number) ||
      std::abs(number) > Interval::kLimit)
    return false;
  integer = static_cast<int64_t>(number);
  return true;
}

bool aten::unpack(Emitter &emitter, const Argument &argument, bool &flag) {
  int64_t integer = 0;
  bool isInteger = unpack(emitter, argument, integer);
  flag = integer != 0;
  return isInteger;
}

bool aten::unpack(Emitter &emitter, const Argument &argument, Size &size) {
  int64_t integer = 0;
  if (const auto *symbolic = argument.getIf<Size>())
    size = *symbolic;
  else if (unpack(emitter, argument, integer))
    size = integer;
  else
    return false;
  return true;
}

bool aten::unpack(Emitter &, const Argument &argument, StringRef &text) {
  const auto *string = argument.getIf<std::string>();
  if (string)
    text = *string;
  return string;
}

bool aten::unpack(Emitter &, const Argument &argument, std::monostate &) {
  return argument.getIf<std::monostate>();
}

bool aten::unpack(Emitter &, const Argument &argument, Argument &itself) {
  itself = argument;
  return true;
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

Argument aten::pack(Value value) { return pack(Quantized{value, nullptr}); }

Argument aten::pack(const Quantized &tensor) {
  if (!tensor.value)
    return Poison();
  return std::make_shared<Tensor>(tensor.value, tensor.quantizer);
}

Argument aten::pack(Size size) {
  return size.isStatic() ? Argument(size.getStatic()) : Argument(size);
}

Argument aten::pack(ArrayRef<Value> values) {
  if (values.empty() || llvm::is_contained(values, Value()))
    return Poison();
  Sequence list;
  for (Value value : values)
    list.elements.push_back(pack(value));
  return list;
}
