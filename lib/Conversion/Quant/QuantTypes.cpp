//===- QuantTypes.cpp - Between qtensor and quant types -------------------===//

#include "qtensor/Conversion/QuantTypes.h"

#include "SilentErrors.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// What a uniform type says, per tensor or per axis.
struct Uniform {
  std::optional<int64_t> axis;
  SmallVector<double> scales;
  SmallVector<int64_t> zeroPoints;
  Interval codes;
};
} // namespace

static quant::QuantizedType getUniformType(const Uniform &uniform,
                                           IntegerType storage) {
  if (storage.getWidth() > quant::QuantizedType::MaxStorageBits)
    return {};
  MLIRContext *context = storage.getContext();
  unsigned flags = storage.isUnsigned() ? 0 : quant::QuantizationFlags::Signed;
  Type signless = IntegerType::get(context, storage.getWidth());
  Type f32 = Float32Type::get(context);
  SilentErrors silent(context);
  function_ref<InFlightDiagnostic()> emitError = silent;
  if (!uniform.axis)
    return quant::UniformQuantizedType::getChecked(
        emitError, flags, signless, f32, uniform.scales.front(),
        uniform.zeroPoints.front(), uniform.codes.low, uniform.codes.high);
  return quant::UniformQuantizedPerAxisType::getChecked(
      emitError, flags, signless, f32, ArrayRef(uniform.scales),
      ArrayRef(uniform.zeroPoints), static_cast<int32_t>(*uniform.axis),
      uniform.codes.low, uniform.codes.high);
}

static std::optional<Uniform> readUniform(quant::QuantizedType type) {
  if (!isa_and_present<Float32Type>(type.getExpressedType()))
    return std::nullopt;
  Interval codes{type.getStorageTypeMin(), type.getStorageTypeMax()};
  if (auto perTensor = dyn_cast<quant::UniformQuantizedType>(type))
    return Uniform{std::nullopt,
                   {perTensor.getScale()},
                   {perTensor.getZeroPoint()},
                   codes};
  if (auto perAxis = dyn_cast<quant::UniformQuantizedPerAxisType>(type))
    return Uniform{perAxis.getQuantizedDimension(),
                   llvm::to_vector(perAxis.getScales()),
                   llvm::to_vector(perAxis.getZeroPoints()), codes};
  return std::nullopt;
}

/// Returns the narrowest of qtensor's types that holds `codes`.
static IntegerType getCodeType(MLIRContext *context, Interval codes,
                               bool prefersUnsigned) {
  auto byte = IntegerType::get(context, 8, IntegerType::Unsigned);
  return prefersUnsigned && Interval::of(byte).contains(codes)
             ? byte
             : codes.getSignedType(context);
}

RankedTensorType qtensor::toBuiltinTensor(QTensorType type) {
  if (type.getElementType().isF32())
    return RankedTensorType::get(type.getShape(), type.getElementType());
  Grid grid = type.getGrid();
  if (!type.hasCodes() || grid.eps.getFactors().size() != 1)
    return {};
  const EpsFactor &factor = grid.eps.getFactors().front();
  quant::QuantizedType element =
      getUniformType({factor.axis, llvm::to_vector(factor.steps.asArrayRef()),
                      SmallVector<int64_t>(factor.steps.size(), grid.zeroPoint),
                      grid.getCodeRange()},
                     cast<IntegerType>(type.getElementType()));
  return element ? RankedTensorType::get(type.getShape(), element) : nullptr;
}

QTensorType qtensor::fromBuiltinTensor(RankedTensorType type,
                                       ArrayRef<Axis> axes) {
  MLIRContext *context = type.getContext();
  if (type.getEncoding() ||
      !llvm::equal(type.getShape(), axes, [](int64_t size, Axis axis) {
        return size == axis.size.getStaticOrDynamic();
      }))
    return {};
  SilentErrors silent(context);
  function_ref<InFlightDiagnostic()> emitError = silent;
  Type element = type.getElementType();
  if (element.isF32())
    return QTensorType::getChecked(emitError, context, axes, element, Grid());

  auto quantized = dyn_cast<quant::QuantizedType>(element);
  auto uniform = quantized ? readUniform(quantized) : std::nullopt;
  if (!uniform || uniform->scales.empty() ||
      !llvm::all_equal(uniform->zeroPoints))
    return {};
  int64_t zeroPoint = uniform->zeroPoints.front();
  if (!Interval{zeroPoint, zeroPoint}.isWithinLimit())
    return {};
  EpsAttr eps = EpsAttr::getProduct(
      context, EpsFactor{uniform->axis,
                         DenseF64ArrayAttr::get(context, uniform->scales)});
  Interval stored = Interval::of(IntegerType::get(
      context, quantized.getStorageTypeIntegralWidth(),
      quantized.isSigned() ? IntegerType::Signless : IntegerType::Unsigned));
  element = getCodeType(context, stored.hull({zeroPoint, zeroPoint}),
                        !quantized.isSigned());
  return QTensorType::getChecked(
      emitError, context, axes, element,
      Grid::get(eps, uniform->codes.shiftBy(-zeroPoint), zeroPoint));
}

quant::QuantizedType qtensor::toQuantType(QuantizerAttr quantizer) {
  if (quantizer.getRounding() != Rounding::NearestEven)
    return {};
  Interval codes{quantizer.getMinCode(), quantizer.getMaxCode()};
  // Upstream's lowering stores the zero points as it does the codes.
  auto [least, greatest] =
      std::ranges::minmax(quantizer.getZeroPoints().asArrayRef());
  return getUniformType(
      {quantizer.getAxis(),
       SmallVector<double>(quantizer.getScales().asArrayRef()),
       llvm::to_vector(quantizer.getZeroPoints().asArrayRef()), codes},
      getCodeType(quantizer.getContext(), codes.hull({least, greatest}),
                  /*prefersUnsigned=*/true));
}

QuantizerAttr qtensor::toQuantizer(quant::QuantizedType type) {
  std::optional<Uniform> uniform = readUniform(type);
  if (!uniform)
    return {};
  Builder builder(type.getContext());
  SilentErrors silent(type.getContext());
  function_ref<InFlightDiagnostic()> emitError = silent;
  return QuantizerAttr::getChecked(
      emitError, type.getContext(), Formula::ShiftThenRound, uniform->axis,
      builder.getDenseF32ArrayAttr(
          SmallVector<float>(ArrayRef(uniform->scales))),
      builder.getDenseI64ArrayAttr(uniform->zeroPoints), uniform->codes.low,
      uniform->codes.high, Rounding::NearestEven);
}
