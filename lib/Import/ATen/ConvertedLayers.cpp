//===- ConvertedLayers.cpp - Converters of the quantized:: ops ------------===//
//
// A tensor of quantized dtype is imported as the reals that it stands for. So a
// converted layer is its float layer and a quantizer, and a model gives the
// same kind of IR whether it is fake-quantized, converted or a reference model.
//
//===----------------------------------------------------------------------===//

#include "Aliases.h"
#include "Converter.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

static QuantizerAttr withFormula(QuantizerAttr like, Formula formula) {
  return QuantizerAttr::get(like.getContext(), formula, like.getAxis(),
                            like.getScales(), like.getZeroPoints(),
                            like.getMinCode(), like.getMaxCode(),
                            Rounding::NearestEven);
}

Value aten::requantizeLike(Emitter &e, Value value, QuantizerAttr like) {
  return e.quantize(value, withFormula(like, Formula::FusedShiftThenRound));
}

Quantized aten::requantize(Emitter &e, Value value, const Quantized &input,
                           Formula formula) {
  return {e.quantize(value, withFormula(input.quantizer, formula)),
          input.quantizer, input.dtype};
}

/// Its kernels add the zero point last where they work on vectors of channels.
/// A tensor that is not known to be contiguous most likely has those last.
Formula aten::getFormulaForLayout(const Argument &input) {
  constexpr int64_t kLeastVector = 8;
  const Tensor &tensor = **input.getIf<TensorRef>();
  Ints shape = getTensorType(tensor.value).getShape();
  // The pool of three axes reorders its input.
  bool hasChannelsLast =
      shape.size() == 5 ||
      (shape.size() == 4 && Aliases::isContiguous(tensor) != true);
  return hasChannelsLast && shape[1] >= kLeastVector
             ? Formula::RoundThenShift
             : Formula::FusedShiftThenRound;
}

Quantized aten::requantize(Emitter &e, Value value, const Quantized &input,
                           double scale, int64_t zeroPoint, Formula formula) {
  QuantizerAttr quantizer = getQuantizer(
      e, formula, NDArray({}, scale),
      NDArray({}, static_cast<double>(zeroPoint)), std::nullopt,
      {input.quantizer.getMinCode(), input.quantizer.getMaxCode()});
  return {e.quantize(value, quantizer), quantizer, input.dtype};
}

template <bool HasRelu>
static Quantized endLayer(Emitter &e, Value value, const Quantized &input,
                          double scale, int64_t zeroPoint) {
  return requantize(e, HasRelu ? e.relu(value) : value, input, scale,
                    zeroPoint);
}

namespace mlir::qtensor::aten {
namespace {
struct PackedLinear {
  Weights weight;
  std::optional<Value> bias;
};

struct PackedDynamicLinear : PackedLinear {
  bool canReduceRange = true;
};

struct PackedConv : PackedLinear {
  Ints strides;
  Ints padding;
  Ints dilations;
  int64_t groups = 1;
  Ints outputPadding;
};

bool unpack(Emitter &e, const Argument &argument, PackedLinear &packed) {
  const auto *list = argument.getIf<Sequence>();
  return list && unpackAll(e, list->elements, packed.weight.value, packed.bias);
}

bool unpack(Emitter &e, const Argument &argument, PackedDynamicLinear &packed) {
  const auto *list = argument.getIf<Sequence>();
  return list && unpackAll(e, list->elements, packed.weight.value, packed.bias,
                           packed.canReduceRange);
}

bool unpack(Emitter &e, const Argument &argument, PackedConv &packed) {
  const auto *list = argument.getIf<Sequence>();
  return list && unpackAll(e, list->elements, packed.weight.value, packed.bias,
                           packed.strides, packed.padding, packed.dilations,
                           packed.groups, packed.outputPadding);
}
} // namespace
} // namespace mlir::qtensor::aten

template <bool HasRelu>
static Quantized conv(Emitter &e, const Quantized &input,
                      const PackedConv &packed, double scale,
                      int64_t zeroPoint) {
  Value result = emitConvolution(
      e, input.value, packed.weight.value, packed.bias,
      {packed.strides, packed.dilations, packed.padding, packed.padding},
      packed.groups);
  return endLayer<HasRelu>(e, result, input, scale, zeroPoint);
}

static Quantized transposedConv(Emitter &e, const Quantized &input,
                                const PackedConv &packed, double scale,
                                int64_t zeroPoint) {
  Value result = emitTransposedConvolution(
      e, input.value, packed.weight.value, packed.bias, packed.strides,
      packed.padding, packed.outputPadding, packed.groups, packed.dilations);
  return requantize(e, result, input, scale, zeroPoint);
}

/// PyTorch packs a 1-D convolution as a 2-D one of height 1.
template <auto Convolve>
static Quantized inOneAxis(Emitter &e, const Quantized &input,
                           PackedConv packed, double scale, int64_t zeroPoint) {
  packed.weight.value = e.squeeze(packed.weight.value, 2);
  if (!packed.weight.value)
    return {};
  for (Ints *values : {&packed.strides, &packed.padding, &packed.dilations,
                       &packed.outputPadding})
    *values = {values->back()};
  return Convolve(e, input, packed, scale, zeroPoint);
}

template <bool HasRelu>
static Quantized linear(Emitter &e, const Quantized &input,
                        const PackedLinear &packed, double scale,
                        int64_t zeroPoint) {
  return endLayer<HasRelu>(
      e, emitLinear(e, input.value, packed.weight.value, packed.bias), input,
      scale, zeroPoint);
}

template <bool HasRelu>
static Value dynamicLinear(Emitter &e, Value input,
                           const PackedDynamicLinear &packed,
                           bool reducesRange) {
  Value quantized = emitDynamicallyQuantized(
      e, input, Dtype::QUInt8, reducesRange && packed.canReduceRange);
  Value result =
      quantized ? emitLinear(e, quantized, packed.weight.value, packed.bias)
                : Value();
  return HasRelu ? e.relu(result) : result;
}

static Quantized matmul(Emitter &e, const Quantized &lhs, const Quantized &rhs,
                        double scale, int64_t zeroPoint) {
  return requantize(e, emitMatmul(e, lhs.value, rhs.value), lhs, scale,
                    zeroPoint, Formula::FusedShiftThenRound);
}

/// PyTorch's does nothing, in either mode.
static Argument quantizedDropout(Emitter &, const Argument &input) {
  return input;
}

template <bool HasRelu>
static Quantized quantizedBatchNorm(Emitter &e, const Quantized &input,
                                    const std::optional<NDArray> &gamma,
                                    const std::optional<NDArray> &beta,
                                    const NDArray &mean,
                                    const NDArray &variance, double epsilon,
                                    double scale, int64_t zeroPoint) {
  return endLayer<HasRelu>(
      e, emitBatchNorm(e, input.value, gamma, beta, mean, variance, epsilon),
      input, scale, zeroPoint);
}

template <bool HasRelu>
static Quantized quantizedAdd(Emitter &e, const Quantized &lhs,
                              const Quantized &rhs, double scale,
                              int64_t zeroPoint) {
  return endLayer<HasRelu>(e, e.add(lhs.value, rhs.value), lhs, scale,
                           zeroPoint);
}

template <bool HasRelu>
static Quantized quantizedMul(Emitter &e, const Quantized &lhs,
                              const Quantized &rhs, double scale,
                              int64_t zeroPoint) {
  return endLayer<HasRelu>(e, e.mul(lhs.value, rhs.value), lhs, scale,
                           zeroPoint);
}

/// PyTorch rounds the scalar to the input's grid and moves the zero point. If
/// that would leave the codes, it widens the step instead.
template <bool HasRelu>
static Quantized addScalar(Emitter &e, const Quantized &input, double scalar) {
  QuantizerAttr quantizer = input.quantizer;
  double scale = quantizer.getScales()[0];
  double steps = std::nearbyint(scalar / scale);
  double moved = static_cast<double>(quantizer.getZeroPoints()[0]) - steps;
  auto low = static_cast<double>(quantizer.getMinCode());
  auto high = static_cast<double>(quantizer.getMaxCode());
  if (!std::isfinite(moved))
    return {e.fail("cannot add a non-finite scalar to a quantized tensor"), {}};
  double span = std::max(high, moved) - std::min(low, moved);
  return endLayer<HasRelu>(e, e.add(input.value, e.scalar(steps * scale)),
                           input, span / (high - low) * scale,
                           static_cast<int64_t>(std::clamp(moved, low, high)));
}

/// PyTorch scales the step, and mirrors the codes for a negative scalar.
template <bool HasRelu>
static Quantized mulScalar(Emitter &e, const Quantized &input, double scalar) {
  QuantizerAttr quantizer = input.quantizer;
  double scale = quantizer.getScales()[0] * std::abs(scalar);
  int64_t zeroPoint = quantizer.getZeroPoints()[0];
  if (scalar < 0)
    zeroPoint = quantizer.getMinCode() + quantizer.getMaxCode() - zeroPoint;
  Value product = e.mul(input.value, e.scalar(scalar));
  return scalar == 0 ? endLayer<HasRelu>(e, product, input, 1, 0)
                     : endLayer<HasRelu>(e, product, input, scale, zeroPoint);
}

template <bool HasRelu>
static Quantized cat(Emitter &e, const SmallVector<Argument> &parts,
                     int64_t dim, std::optional<double> scale,
                     std::optional<int64_t> zeroPoint) {
  SmallVector<Quantized> inputs;
  for (const Argument &part : parts)
    if (!unpack(e, part, inputs.emplace_back()))
      return {e.fail("a quantized cat needs tensors of quantized dtype"), {}};
  Value joined = emitCat(
      e, llvm::map_to_vector(inputs, [](Quantized part) { return part.value; }),
      dim);
  if (!joined)
    return {};
  const Quantized &first = inputs.front();
  return requantize(e, HasRelu ? e.relu(joined) : joined, first,
                    scale.value_or(first.quantizer.getScales()[0]),
                    zeroPoint.value_or(first.quantizer.getZeroPoints()[0]),
                    getTensorType(joined).getRank() == 4
                        ? getFormulaForLayout(parts.front())
                        : Formula::FusedShiftThenRound);
}

template <bool HasRelu>
static void addLayers(ConverterTable &table) {
  auto name = [](StringRef base) {
    return ("quantized::" + base + (HasRelu ? "_relu" : "")).str();
  };
  table.add({name("conv1d")}, inOneAxis<conv<HasRelu>>);
  table.add({name("conv2d"), name("conv3d")}, conv<HasRelu>,
            ResultKind::Contracted);
  table.add({name("linear")}, linear<HasRelu>);
  table.add({name("linear") + "_dynamic"}, dynamicLinear<HasRelu>);
  table.add({name("batch_norm"), name("batch_norm1d"), name("batch_norm2d"),
             name("batch_norm3d")},
            quantizedBatchNorm<HasRelu>);
  table.add({name("add")}, quantizedAdd<HasRelu>);
  table.add({name("add"), name("add_scalar")}, addScalar<HasRelu>);
  table.add({name("mul")}, quantizedMul<HasRelu>);
  table.add({name("mul"), name("mul_scalar")}, mulScalar<HasRelu>);
  table.add({name("cat")}, cat<HasRelu>);
}

/// Adds the converted form of the float op `name`, whose arguments have an
/// output scale and zero point put in at `position`.
static void addConvertedForm(ConverterTable &table, StringRef name,
                             size_t position) {
  auto run = [=](Emitter &e,
                 ArrayRef<Argument> arguments) -> std::optional<Argument> {
    Quantized input;
    double scale = 0;
    int64_t zeroPoint = 0;
    if (arguments.size() < position + 2 ||
        !unpack(e, arguments.front(), input) ||
        !unpackAll(e, arguments.drop_front(position), scale, zeroPoint))
      return std::nullopt;
    std::vector<Argument> own = arguments;
    own.front() = pack(input.value);
    own.erase(own.begin() + position, own.begin() + position + 2);
    for (const Converter &converter :
         ConverterTable::get().lookup(("aten::" + name).str()))
      if (std::optional<Argument> result = converter.run(e, own))
        return result->getIf<Poison>()
                   ? *result
                   : pack(requantize(e, (*result->getIf<TensorRef>())->value,
                                     input, scale, zeroPoint));
    return std::nullopt;
  };
  table.add({("quantized::" + name).str()}, {ResultKind::Independent, run});
}

void aten::addConvertedLayerConverters(ConverterTable &table) {
  table.startGroup("torch.ao converted layers");
  table.add({"quantized::conv_transpose1d"}, inOneAxis<transposedConv>);
  table.add({"quantized::conv_transpose2d", "quantized::conv_transpose3d"},
            transposedConv, ResultKind::Contracted);
  for (StringRef name : {"hardswish", "sigmoid", "elu", "celu"})
    addConvertedForm(table, name, 1);
  addConvertedForm(table, "prelu", 2);
  addConvertedForm(table, "softmax", 2);
  addConvertedForm(table, "leaky_relu", 3);
  addConvertedForm(table, "instance_norm", 4);
  addConvertedForm(table, "layer_norm", 5);
  addConvertedForm(table, "group_norm", 5);
  table.add({"quantized::matmul"}, matmul);
  table.add({"quantized::dropout"}, quantizedDropout);
  addLayers<false>(table);
  addLayers<true>(table);
}
