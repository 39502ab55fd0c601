//===- Constants.cpp - What the reader knows of constant tensors ----------===//

#include "Constants.h"

#include "../ATen/Dtypes.h"
#include "Values.h"

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/custom_class.h>
#include <ATen/core/function.h>
#include <ATen/core/jit_type.h>
#include <ATen/native/quantized/PackedParams.h>
#include <ATen/native/quantized/cpu/EmbeddingPackedParams.h>
#include <ATen/ops/view_as_real.h>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;
using c10::IValue;

const c10::StorageImpl *aten::getMemory(const IValue &value) {
  return value.isTensor() && value.toTensor().has_storage()
             ? value.toTensor().storage().unsafeGetStorageImpl()
             : nullptr;
}

//===----------------------------------------------------------------------===//
// Arguments
//===----------------------------------------------------------------------===//

static NDArray toArray(const at::Tensor &tensor) {
  at::Tensor doubles = tensor.detach().to(at::kDouble).contiguous();
  NDArray array(ArrayRef(doubles.sizes().data(), doubles.sizes().size()));
  std::copy_n(doubles.const_data_ptr<double>(), array.size(),
              array.getValues().begin());
  return array;
}

/// Keeps the type of the elements, if qtensor has it.
static TypedArray toTypedArray(const at::Tensor &tensor, Location loc) {
  Builder b(loc.getContext());
  auto dtype = static_cast<Dtype>(tensor.scalar_type());
  Type type = aten::getElementType(b.getContext(), dtype);
  if (isHalf(dtype))
    type = dtype == Dtype::Float16 ? b.getF16Type() : b.getBF16Type();
  at::Tensor source = type ? tensor.detach() : tensor.detach().to(at::kDouble);
  TypedArray array(ArrayRef(source.sizes().data(), source.sizes().size()),
                   type ? type : b.getF64Type());
  source = source.resolve_neg().contiguous();
  std::copy_n(static_cast<const char *>(source.const_data_ptr()),
              source.nbytes(), array.getMutableBytes().begin());
  return array;
}

Argument Constants::fromTensor(const at::Tensor &tensor, Location loc) {
  if (!tensor.defined())
    return {};
  if (tensor.scalar_type() == at::kComplexFloat && isVariable(tensor))
    return importer.convert({"aten::view_as_complex",
                             {fromTensor(at::view_as_real(tensor), loc)},
                             loc});
  if (tensor.is_complex())
    return Opaque{"a complex tensor"};
  if (auto found = variables.find(getMemory(tensor)); found != variables.end())
    return importer.convert(
        {"aten::as_strided",
         {found->second.second, toArgument(tensor.sizes().vec(), loc),
          toArgument(tensor.strides().vec(), loc), tensor.storage_offset()},
         loc});
  auto dtype = static_cast<Dtype>(tensor.scalar_type());
  // A double would round such an integer before it wraps.
  if (isNumber(tensor) && dtype == Dtype::Int64 &&
      std::abs(tensor.item<double>()) > 0x1p53)
    return tensor.item<int64_t>();
  if (!tensor.is_quantized())
    return Constant{toTypedArray(tensor, loc), dtype, getSteps(tensor),
                    isNumber(tensor)};

  TypedArray codes = toTypedArray(tensor.int_repr(), loc);
  if (tensor.qscheme() == at::kPerTensorAffine)
    return importer.addQuantizedConstant(
        loc, codes, NDArray({}, tensor.q_scale()),
        NDArray({}, static_cast<double>(tensor.q_zero_point())), std::nullopt,
        dtype);
  return importer.addQuantizedConstant(
      loc, codes, toArray(tensor.q_per_channel_scales()),
      toArray(tensor.q_per_channel_zero_points()), tensor.q_per_channel_axis(),
      dtype);
}

/// Returns the contents of packed parameters of the class `Packed`, or `None`.
template <typename Packed>
static IValue unpackParameters(const IValue &value) {
  if (value.type() != c10::getCustomClassType<c10::intrusive_ptr<Packed>>())
    return {};
  auto packed = c10::static_intrusive_pointer_cast<Packed>(
      value.toObjectRef().getSlot(0).toCapsule());
  auto [weight, bias] = packed->unpack();
  if constexpr (std::is_same_v<Packed, LinearPackedParamsBase>)
    return c10::ivalue::Tuple::create(
        weight, bias, at::globalContext().qEngine() != at::QEngine::QNNPACK);
  else
    return c10::ivalue::Tuple::create(
        weight, bias, packed->stride(), packed->padding(), packed->dilation(),
        packed->groups(), packed->output_padding());
}

/// Returns the codes of a packed table, and each row's scale and offset. It has
/// 8 bits, since PyTorch cannot load one of 4.
static IValue unpackEmbedding(const IValue &value) {
  if (value.type() !=
      c10::getCustomClassType<c10::intrusive_ptr<EmbeddingPackedParamsBase>>())
    return {};
  at::Tensor table =
      c10::static_intrusive_pointer_cast<EmbeddingPackedParamsBase>(
          value.toObjectRef().getSlot(0).toCapsule())
          ->unpack();
  at::Tensor scales = table.q_per_channel_scales().unsqueeze(1);
  at::Tensor zeroPoints = table.q_per_channel_zero_points().unsqueeze(1);
  return c10::ivalue::Tuple::create(table.int_repr(), scales,
                                    zeroPoints.mul(scales).neg());
}

/// Returns the two linear layers of a dynamically quantized recurrent cell, and
/// whether it reduces the range. Its class is private, but for its saved state.
static IValue unpackCell(const IValue &value) {
  c10::ClassTypePtr type = value.toObjectRef().type();
  if (type->name() !=
      c10::QualifiedName("__torch__.torch.classes.rnn.CellParamsBase"))
    return {};
  std::vector<IValue> state =
      getElements(type->getMethod("__getstate__")({value}));
  if (state[0].toStringRef() != "quantized_dynamic")
    return {};
  std::vector<IValue> flags = getElements(state[3]),
                      layers = getElements(state[4]);
  return c10::ivalue::Tuple::create(layers[0], layers[1],
                                    !flags.empty() && flags[0].toInt() != 0);
}

Argument Constants::toArgument(const IValue &value, Location loc) {
  if (value.isCapsule())
    return openCapsule(value);
  if (value.isNone())
    return {};
  if (value.isBool())
    return value.toBool();
  if (value.isInt())
    return value.toInt();
  if (value.isDouble())
    return value.toDouble();
  if (value.isString())
    return value.toStringRef();
  if (value.isTensor())
    return fromTensor(value.toTensor(), loc);
  if (value.isCustomClass())
    for (auto unpack : {unpackParameters<LinearPackedParamsBase>,
                        unpackParameters<ConvPackedParamsBase<2>>,
                        unpackParameters<ConvPackedParamsBase<3>>,
                        unpackEmbedding, unpackCell})
      if (IValue contents = unpack(value); !contents.isNone())
        return toArgument(contents, loc);

  Sequence sequence;
  if (value.isTuple()) {
    sequence.kind = Sequence::Kind::Tuple;
  } else if (value.isGenericDict()) {
    sequence.kind = Sequence::Kind::Dict;
    for (const auto &entry : value.toGenericDict()) {
      if (!entry.key().isString())
        return Opaque{"a dict whose keys are not strings"};
      sequence.keys.push_back(entry.key().toStringRef());
    }
  } else if (!value.isList()) {
    return Opaque{"a " + value.tagKind()};
  }
  for (const IValue &element : getElements(value))
    sequence.elements.push_back(toArgument(element, loc));
  return sequence;
}

//===----------------------------------------------------------------------===//
// Numbers
//===----------------------------------------------------------------------===//

bool Constants::isNumber(const IValue &value) const {
  return value.isTensor() && numbers.contains(value.unsafeToTensorImpl());
}

void Constants::recordNumber(const IValue &value) {
  if (value.isTensor() && value.toTensor().dim() == 0 &&
      llvm::is_contained({at::kDouble, at::kLong, at::kBool},
                         value.toTensor().scalar_type()))
    numbers.try_emplace(value.unsafeToTensorImpl(), value.toTensor());
}

IValue Constants::wrapIfNumber(const IValue &value) const {
  if (!isNumber(value))
    return value;
  at::Tensor wrapped = value.toTensor().clone();
  wrapped.unsafeGetTensorImpl()->set_wrapped_number(true);
  return wrapped;
}

//===----------------------------------------------------------------------===//
// Variables
//===----------------------------------------------------------------------===//

bool Constants::isPlain(const at::Tensor &tensor) const {
  return !tensor.is_quantized() &&
         (!tensor.is_floating_point() || getSteps(tensor).empty());
}

void Constants::makeVariable(const at::Tensor &tensor, bool isLocal,
                             Location loc) {
  if (isVariable(tensor))
    return;
  if (tensor.scalar_type() == at::kComplexFloat)
    return makeVariable(at::view_as_real(tensor), isLocal, loc);
  auto length =
      static_cast<int64_t>(tensor.storage().nbytes() / tensor.itemsize());
  Constant whole{toTypedArray(tensor.as_strided({length}, {1}, 0), loc),
                 static_cast<Dtype>(tensor.scalar_type()),
                 tensor.is_floating_point() ? std::vector<double>()
                                            : getSteps(tensor)};
  variables[getMemory(tensor)] = {tensor.storage(),
                                  importer.addVariable(loc, whole, isLocal)};
}

bool Constants::isVariable(const IValue &value) const {
  if (variables.empty())
    return false;
  return variables.contains(getMemory(value)) ||
         llvm::any_of(getElements(value), [&](const IValue &element) {
           return isVariable(element);
         });
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

std::vector<double> Constants::getSteps(const at::Tensor &tensor) const {
  if (auto found = steps.find(tensor.unsafeGetTensorImpl());
      found != steps.end())
    return found->second.second;
  if (tensor.defined() &&
      c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/false))
    return {1};
  return {};
}

/// Returns `steps` times, or over, `factor`, which must be a number, a vector,
/// or have one number for each group along the last axis.
static std::vector<double> scaleSteps(ArrayRef<double> steps,
                                      const IValue &factor, bool divides) {
  NDArray factors;
  if (factor.isDouble() || factor.isInt())
    factors = NDArray({}, factor.toScalar().toDouble());
  else if (factor.isTensor() && !factor.toTensor().is_complex() &&
           (factor.toTensor().squeeze().dim() <= 1 ||
            factor.toTensor().size(-1) == 1))
    factors = toArray(factor.toTensor());
  else
    return {};
  if (factors.size() != std::ssize(steps) && factors.size() != 1 &&
      steps.size() != 1)
    return {};
  return NDArray::zip(NDArray::alongAxis(1, 0, steps),
                      factors.reshape(factors.size()),
                      [&](double step, double by) {
                        return std::abs(divides ? step / by : step * by);
                      })
      .getValues()
      .vec();
}

std::vector<double> Constants::predictSteps(StringRef name,
                                            ArrayRef<IValue> inputs) const {
  name.consume_front("aten::");
  name.consume_back("_");
  if (llvm::is_contained({"round", "floor", "ceil", "trunc"},
                         std::string_view(name)))
    return {1};

  // The largest operand that has steps passes them on.
  std::optional<size_t> source;
  for (auto [index, input] : llvm::enumerate(inputs))
    if (input.isTensor() && !getSteps(input.toTensor()).empty() &&
        (!source ||
         input.toTensor().numel() > inputs[*source].toTensor().numel()))
      source = index;
  if (!source)
    return {};
  std::vector<double> own = getSteps(inputs[*source].toTensor());
  if (name == "mul" || (name == "div" && *source == 0))
    return scaleSteps(own, inputs[1 - *source], /*divides=*/name == "div");
  return own;
}

void Constants::recordSteps(const IValue &result,
                            std::vector<double> predicted) {
  if (!result.isTensor())
    return;
  const c10::TensorImpl *key = result.toTensor().unsafeGetTensorImpl();
  if (predicted.empty())
    steps.erase(key);
  else
    steps[key] = {c10::WeakIValue(result), std::move(predicted)};
}
