//===- Values.cpp - Move values between LibTorch and the importer ---------===//

#include "Values.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/custom_class.h>
#include <ATen/core/jit_type.h>
#include <ATen/native/quantized/PackedParams.h>
#include <ATen/ops/fused_moving_avg_obs_fake_quant.h>
#include <ATen/ops/zeros.h>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;
using c10::IValue;

namespace {
struct Capsule final : torch::CustomClassHolder {
  explicit Capsule(Argument argument) : argument(std::move(argument)) {}
  Argument argument;
};
} // namespace

static const Argument &openCapsule(const IValue &value) {
  return static_cast<const Capsule &>(*value.toCapsule()).argument;
}

std::vector<IValue> aten::getElements(const IValue &value) {
  if (value.isList())
    return value.toListRef().vec();
  if (value.isTuple())
    return value.toTupleRef().elements().vec();
  std::vector<IValue> elements;
  if (value.isGenericDict())
    for (const auto &entry : value.toGenericDict())
      elements.push_back(entry.value());
  return elements;
}

bool aten::isImported(const IValue &value) {
  return value.isCapsule() || llvm::any_of(getElements(value), isImported);
}

bool aten::isPoison(const IValue &value) {
  return value.isCapsule() && openCapsule(value).getIf<Poison>();
}

IValue aten::toIValue(const Argument &argument) {
  if (const auto *integer = argument.getIf<int64_t>())
    return *integer;
  if (const auto *real = argument.getIf<double>())
    return *real;
  const auto *sequence = argument.getIf<Sequence>();
  if (!sequence)
    return IValue::make_capsule(c10::make_intrusive<Capsule>(argument));

  bool holdsTensors =
      !sequence->elements.empty() && sequence->elements[0].getIf<TensorRef>();
  c10::impl::GenericList list(holdsTensors ? c10::TypePtr(c10::AnyType::get())
                                           : c10::IntType::get());
  for (const Argument &element : sequence->elements)
    list.push_back(toIValue(element));
  return list;
}

static NDArray toArray(const at::Tensor &tensor) {
  at::Tensor doubles = tensor.detach().to(at::kDouble).contiguous();
  NDArray array(ArrayRef(doubles.sizes().data(), doubles.sizes().size()));
  std::copy_n(doubles.const_data_ptr<double>(), array.size(),
              array.getValues().begin());
  return array;
}

static Argument fromTensor(const at::Tensor &tensor, Importer &importer,
                           Location loc) {
  if (!tensor.defined())
    return {};
  if (tensor.is_complex())
    return Opaque{"a complex tensor"};
  if (!tensor.is_quantized())
    return Constant{std::make_shared<NDArray>(toArray(tensor)),
                    tensor.scalar_type() == at::kDouble && tensor.dim() > 0,
                    tensor.scalar_type() == at::kFloat};

  NDArray codes = toArray(tensor.int_repr());
  auto dtype = static_cast<int64_t>(tensor.scalar_type());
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
    return c10::ivalue::Tuple::create(weight, bias);
  else
    return c10::ivalue::Tuple::create(weight, bias, packed->stride(),
                                      packed->padding(), packed->dilation(),
                                      packed->groups());
}

Argument aten::toArgument(const IValue &value, Importer &importer,
                          Location loc) {
  if (value.isCapsule())
    return openCapsule(value);
  if (value.isNone())
    return {};
  if (value.isBool())
    return int64_t{value.toBool()};
  if (value.isInt())
    return value.toInt();
  if (value.isDouble())
    return value.toDouble();
  if (value.isString())
    return value.toStringRef();
  if (value.isTensor())
    return fromTensor(value.toTensor(), importer, loc);
  if (value.isCustomClass())
    for (auto unpack : {unpackParameters<LinearPackedParamsBase>,
                        unpackParameters<ConvPackedParamsBase<2>>,
                        unpackParameters<ConvPackedParamsBase<3>>})
      if (IValue contents = unpack(value); !contents.isNone())
        return toArgument(contents, importer, loc);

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
    sequence.elements.push_back(toArgument(element, importer, loc));
  return sequence;
}

void aten::refreshFusedQuantizer(std::vector<IValue> &arguments) {
  // The positions of the arguments in the op's schema.
  enum : uint8_t {
    ObserverOn = 1,
    FakeQuantOn,
    RunningMin,
    RunningMax,
    Scale,
    ZeroPoint,
    AveragingConstant,
    MinCode,
    MaxCode,
    ChannelAxis,
    IsPerChannel,
    IsSymmetric
  };
  if (llvm::any_of(llvm::drop_begin(arguments), isImported))
    return;
  auto getTensor = [&](size_t index) { return arguments[index].toTensor(); };
  at::Tensor min = getTensor(RunningMin), max = getTensor(RunningMax);
  if (getTensor(ObserverOn).is_nonzero() || min.numel() == 0 ||
      !min.isfinite().all().is_nonzero())
    return;

  // Running the op on copies is the one sure way to get PyTorch's own values.
  at::Tensor scale = getTensor(Scale).clone();
  at::Tensor zeroPoint = getTensor(ZeroPoint).clone();
  at::fused_moving_avg_obs_fake_quant(
      at::zeros({min.numel(), 1}), getTensor(ObserverOn),
      getTensor(FakeQuantOn), min, max, scale, zeroPoint,
      arguments[AveragingConstant].toDouble(), arguments[MinCode].toInt(),
      arguments[MaxCode].toInt(), /*ch_axis=*/0,
      arguments[IsPerChannel].toBool(), arguments[IsSymmetric].toBool());
  arguments[Scale] = scale;
  arguments[ZeroPoint] = zeroPoint;
}
