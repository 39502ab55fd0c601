//===- Values.cpp - Move values between LibTorch and the importer ---------===//

#include "Values.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/custom_class.h>
#include <ATen/core/jit_type.h>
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

const Argument &aten::openCapsule(const IValue &value) {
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
  if (const auto *flag = argument.getIf<bool>())
    return *flag;
  if (const auto *integer = argument.getIf<int64_t>())
    return *integer;
  if (const auto *real = argument.getIf<double>())
    return *real;
  if (const auto *text = argument.getIf<std::string>())
    return *text;
  if (argument.getIf<std::monostate>())
    return {};
  const auto *sequence = argument.getIf<Sequence>();
  if (!sequence)
    return IValue::make_capsule(c10::make_intrusive<Capsule>(argument));

  std::vector<IValue> elements;
  llvm::append_range(elements, llvm::map_range(sequence->elements, toIValue));
  if (sequence->kind == Sequence::Kind::Tuple)
    return c10::ivalue::Tuple::create(std::move(elements));
  if (sequence->kind == Sequence::Kind::Dict) {
    c10::impl::GenericDict dict(c10::StringType::get(), c10::AnyType::get());
    for (auto [key, element] : llvm::zip_equal(sequence->keys, elements))
      dict.insert_or_assign(key, element);
    return dict;
  }
  bool holdsSizes =
      llvm::all_of(sequence->elements, [](const Argument &element) {
        return element.getIf<int64_t>() || element.getIf<Size>();
      });
  c10::impl::GenericList list(holdsSizes ? c10::TypePtr(c10::IntType::get())
                                         : c10::AnyType::get());
  for (const IValue &element : elements)
    list.push_back(element);
  return list;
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
