//===- Decomposed.cpp - Converters of PT2E's and torchao's quantizers -----===//
//
// These give and take plain integer tensors. Such a tensor remembers the
// quantizer that made it, so that the dequantizer which matches costs nothing.
//
//===----------------------------------------------------------------------===//

#include "Converter.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace {
/// Scales and zero points that broadcast over a tensor.
struct Parameters {
  NDArray scales;
  NDArray zeroPoints;

  /// Returns null if no one quantizer has these scales and these `codes`.
  QuantizerAttr toQuantizer(Emitter &e, Interval codes) const;
};
} // namespace

using MaybeArray = std::optional<NDArray>;

QuantizerAttr Parameters::toQuantizer(Emitter &e, Interval codes) const {
  // PyTorch may take the reciprocal before it narrows a scale.
  auto hasOneReciprocal = [](double scale) {
    return static_cast<float>(1 / scale) == 1 / static_cast<float>(scale);
  };
  if (!scales.isVector() || codes.getMagnitude() > QuantizerAttr::kMaxCode ||
      !llvm::all_of(scales.getValues(), hasOneReciprocal))
    return {};
  return getQuantizer(e, Formula::RoundThenShift, scales, zeroPoints,
                      scales.getFirstLongAxis(), codes);
}

static Argument applyParameters(Emitter &e, Value input,
                                const Parameters &parameters, Interval codes,
                                Dtype dtype) {
  if (QuantizerAttr quantizer = parameters.toQuantizer(e, codes))
    return pack(Quantized{e.quantize(input, quantizer), quantizer, dtype});
  Real x{&e, input};
  Real reciprocals =
      x.with(e.constant(parameters.scales.map([](double s) { return 1 / s; })));
  Real shifted = (x * reciprocals).round(Rounding::NearestEven) +
                 x.with(e.constant(parameters.zeroPoints));
  return pack(Typed{shifted
                        .clamp(static_cast<double>(codes.low),
                               static_cast<double>(codes.high))
                        .value,
                    dtype});
}

/// Constant codes become integer counts, which would lose any fraction.
static bool verifyWholeCodes(Emitter &e, const TypedArray &codes,
                             const MaybeArray &zeroPoints) {
  auto isWhole = [](double number) {
    return std::abs(number) <= UINT32_MAX && number == std::rint(number);
  };
  if ((codes.getElementType().isInteger() || codes.allOf(isWhole)) &&
      (!zeroPoints || llvm::all_of(zeroPoints->getValues(), isWhole)))
    return true;
  e.fail("the codes and the zero points of weights must be whole numbers of up "
         "to 32 bits");
  return false;
}

static Value undoParameters(Emitter &e, const Argument &input,
                            const Parameters &parameters) {
  NDArray scales =
      parameters.scales.map([](double s) { return static_cast<float>(s); });
  EpsAttr eps = EpsAttr::fromSteps(e.getContext(), scales);
  if (const auto *known = input.getIf<Constant>()) {
    if (!verifyWholeCodes(e, known->values, parameters.zeroPoints))
      return {};
    TypedArray counts =
        subtractZeroPoints(known->values, parameters.zeroPoints);
    // A bias is folded into a rescale, where its step is of no use.
    bool isVector = llvm::is_contained(counts.getShape(), counts.size()) ||
                    counts.size() == 1;
    if (counts.size() == 0 || (known->dtype == Dtype::Int32 && isVector))
      return e.constant(NDArray::widen(counts) * scales);
    return eps ? e.quantizedConstant(counts, eps)
               : emitDequantizedBlocks(e, counts, scales.getShape(), scales);
  }
  const Tensor &tensor = **input.getIf<TensorRef>();
  if (tensor.quantizer && tensor.quantizer.getGrid().eps == eps &&
      (tensor.quantizer.getZeroPoints(scales.getRank()) - parameters.zeroPoints)
              .getMagnitude() == 0)
    return tensor.value;
  return e.mul(e.sub(getNumbers(e, tensor), e.constant(parameters.zeroPoints)),
               e.constant(scales));
}

//===----------------------------------------------------------------------===//
// Per tensor, per channel and per block
//===----------------------------------------------------------------------===//

/// Lays one scale and zero point out for each element of `shape`.
static std::optional<Parameters> layOut(Emitter &e, const NDArray &scales,
                                        const MaybeArray &zeroPoints,
                                        ArrayRef<int64_t> shape) {
  int64_t count = ShapedType::getNumElements(shape);
  if (scales.size() != count || (zeroPoints && zeroPoints->size() != count)) {
    e.emitError() << "this quantizer needs " << count
                  << " scales and zero points";
    return std::nullopt;
  }
  if (!scales.isFinite() || scales.getBounds().first <= 0) {
    e.fail("a quantizer's scale must be positive and finite");
    return std::nullopt;
  }
  return Parameters{scales.reshape(shape),
                    zeroPoints ? zeroPoints->reshape(shape) : NDArray(shape)};
}

static std::optional<Parameters> layOutAlong(Emitter &e, const AnyTensor &input,
                                             const NDArray &scales,
                                             const MaybeArray &zeroPoints,
                                             std::optional<int64_t> dim) {
  Ints shape(input.shape.size(), 1);
  std::optional<int64_t> axis =
      dim ? e.wrapAxis(*dim, std::ssize(shape)) : std::nullopt;
  if (dim && !axis)
    return std::nullopt;
  if (axis)
    shape[*axis] = std::max<int64_t>(input.shape[*axis], 0);
  return layOut(e, scales, zeroPoints, shape);
}

/// Returns the number of blocks along each axis.
static std::optional<Ints> countBlocks(Emitter &e, const AnyTensor &input,
                                       const SmallVector<Size> &block) {
  Ints shape;
  for (auto [size, length] : llvm::zip(input.shape, block))
    if (length.getStaticOrDynamic() == size)
      shape.push_back(1);
    else if (length.isStatic() && length.getStatic() > 0 && size > 0 &&
             size % length.getStatic() == 0)
      shape.push_back(size / length.getStatic());
  if (shape.size() == input.shape.size())
    return shape;
  e.fail("this quantizer's blocks do not tile its input");
  return std::nullopt;
}

/// Gives each element of a block the block's own scale and zero point.
static std::optional<Parameters>
layOutBlocks(Emitter &e, const AnyTensor &input, const SmallVector<Size> &block,
             const NDArray &scales, const MaybeArray &zeroPoints) {
  std::optional<Ints> counts = countBlocks(e, input, block);
  if (!counts)
    return std::nullopt;
  const Ints &shape = *counts;
  std::optional<Parameters> parameters = layOut(e, scales, zeroPoints, shape);
  for (auto [axis, count, size] : llvm::enumerate(shape, input.shape)) {
    if (!parameters || count == 1 || count == size)
      continue;
    auto blocks = llvm::map_to_vector(llvm::seq(size), [&](int64_t index) {
      int64_t owner = index / (size / count);
      return static_cast<double>(owner);
    });
    auto along = static_cast<int64_t>(axis);
    NDArray owners = NDArray::alongAxis(std::ssize(shape), along, blocks);
    parameters = {parameters->scales.take(along, owners),
                  parameters->zeroPoints.take(along, owners)};
  }
  return parameters;
}

static Argument quantizeWith(Emitter &e, const AnyTensor &input,
                             const std::optional<Parameters> &parameters,
                             std::optional<int64_t> minCode,
                             std::optional<int64_t> maxCode, Dtype dtype) {
  Value reals;
  std::optional<Interval> all = getRange(dtype);
  if (!all || !unpack(e, input.argument, reals))
    return pack(e.fail("a quantizer must take float32 to an integer dtype"));
  Interval codes{minCode.value_or(all->low), maxCode.value_or(all->high)};
  return parameters ? applyParameters(e, reals, *parameters, codes, dtype)
                    : Poison();
}

static Value dequantizeWith(Emitter &e, const AnyTensor &input,
                            const std::optional<Parameters> &parameters,
                            std::optional<Dtype> dtype) {
  if (dtype.value_or(Dtype::Float32) != Dtype::Float32)
    return e.fail("a dequantizer must give float32");
  return parameters ? undoParameters(e, input.argument, *parameters) : Value();
}

static Argument quantizePerTensor(Emitter &e, const AnyTensor &input,
                                  const NDArray &scale,
                                  const NDArray &zeroPoint, int64_t minCode,
                                  int64_t maxCode, Dtype dtype) {
  return quantizeWith(e, input, layOutAlong(e, input, scale, zeroPoint, {}),
                      minCode, maxCode, dtype);
}

static Argument quantizeChannels(Emitter &e, const AnyTensor &input,
                                 const NDArray &scales,
                                 const MaybeArray &zeroPoints, int64_t dim,
                                 int64_t minCode, int64_t maxCode,
                                 Dtype dtype) {
  return quantizeWith(e, input, layOutAlong(e, input, scales, zeroPoints, dim),
                      minCode, maxCode, dtype);
}

static Argument quantizeBlocks(Emitter &e, const AnyTensor &input,
                               const SmallVector<Size> &block,
                               const NDArray &scales,
                               const MaybeArray &zeroPoints, Dtype dtype,
                               std::optional<int64_t> minCode,
                               std::optional<int64_t> maxCode) {
  return quantizeWith(e, input,
                      layOutBlocks(e, input, block, scales, zeroPoints),
                      minCode, maxCode, dtype);
}

static Value dequantizePerTensor(Emitter &e, const AnyTensor &input,
                                 const NDArray &scale, const NDArray &zeroPoint,
                                 Ignored /*minCode*/, Ignored /*maxCode*/,
                                 Ignored /*inputDtype*/,
                                 std::optional<Dtype> dtype) {
  return dequantizeWith(e, input, layOutAlong(e, input, scale, zeroPoint, {}),
                        dtype);
}

static Value dequantizeChannels(Emitter &e, const AnyTensor &input,
                                const NDArray &scales,
                                const MaybeArray &zeroPoints, int64_t dim,
                                Ignored /*minCode*/, Ignored /*maxCode*/,
                                Ignored /*inputDtype*/,
                                std::optional<Dtype> dtype) {
  return dequantizeWith(e, input,
                        layOutAlong(e, input, scales, zeroPoints, dim), dtype);
}

static Value dequantizeBlocks(Emitter &e, const AnyTensor &input,
                              const SmallVector<Size> &block,
                              const NDArray &scales,
                              const MaybeArray &zeroPoints,
                              Ignored /*inputDtype*/, Ignored /*minCode*/,
                              Ignored /*maxCode*/, std::optional<Dtype> dtype) {
  std::optional<Ints> counts = countBlocks(e, input, block);
  if (!counts)
    return {};
  const auto *known = input.argument.getIf<Constant>();
  bool isPerChannel =
      llvm::equal(*counts, input.shape,
                  [](int64_t count, int64_t size) {
                    return count == 1 || count == size;
                  }) &&
      llvm::all_of(scales.getValues(), [](double scale) { return scale > 0; });
  if (known && !isPerChannel &&
      dtype.value_or(Dtype::Float32) == Dtype::Float32)
    return verifyWholeCodes(e, known->values, zeroPoints)
               ? emitDequantizedBlocks(e, known->values, *counts, scales,
                                       zeroPoints)
               : Value();
  return dequantizeWith(
      e, input, layOutBlocks(e, input, block, scales, zeroPoints), dtype);
}

static Value dequantizeGroups(Emitter &e, const AnyTensor &input,
                              const NDArray &scales,
                              const MaybeArray &zeroPoints, Ignored minCode,
                              Ignored maxCode, Ignored inputDtype,
                              int64_t groupSize, std::optional<Dtype> dtype) {
  if (input.shape.size() != 2 || input.shape[1] <= 0)
    return e.fail("groups must lie along the rows of a static matrix");
  return dequantizeBlocks(e, input, {1, std::min(groupSize, input.shape[1])},
                          scales, zeroPoints, inputDtype, minCode, maxCode,
                          dtype);
}

void aten::addDecomposedConverters(ConverterTable &table) {
  table.startGroup("PT2E and torchao");
  table.add({"quantized_decomposed::quantize_per_tensor"}, quantizePerTensor);
  table.add({"quantized_decomposed::quantize_per_channel"}, quantizeChannels);
  table.add({"quantized_decomposed::dequantize_per_tensor"},
            dequantizePerTensor);
  table.add({"quantized_decomposed::dequantize_per_channel"},
            dequantizeChannels);
  table.add({"quantized_decomposed::dequantize_per_channel_group"},
            dequantizeGroups);
  table.add({"torchao::quantize_affine"}, quantizeBlocks);
  table.add({"torchao::dequantize_affine"}, dequantizeBlocks);
}
