//===- QTensorToQuant.cpp - Quantizers as upstream's casts ----------------===//

#include "Casts.h"
#include "ExactCast.h"
#include "SilentErrors.h"
#include "qtensor/Conversion/Passes.h"
#include "qtensor/Conversion/QuantTypes.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_CONVERTQTENSORTOQUANTPASS
#include "qtensor/Conversion/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static Value emitBuiltinConstant(OpBuilder &builder, ConstantOp constant,
                                 RankedTensorType type) {
  Location loc = constant.getLoc();
  auto quantized = dyn_cast<quant::QuantizedType>(type.getElementType());
  if (!quantized)
    return arith::ConstantOp::create(builder, loc, constant.getValue());
  TypedArray codes = TypedArray::fromAttr(constant.getValue());
  Value stored = arith::ConstantOp::create(
      builder, loc, codes.bitcast(quantized.getStorageType()).toAttr());
  return quant::StorageCastOp::create(builder, loc, type, stored);
}

/// Returns `value` as a builtin tensor, or null if it has no such form.
static Value getBuiltinValue(OpBuilder &builder, Value value) {
  auto own = dyn_cast<QTensorType>(value.getType());
  RankedTensorType type = own ? toBuiltinTensor(own) : nullptr;
  if (!type)
    return {};
  if (Value source = getCastSource(value); source && source.getType() == type)
    return source;
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return emitBuiltinConstant(builder, constant, type);
  return createCast(builder, value, type);
}

static void convertToQuant(QuantizeOp op, bool usesQCast) {
  quant::QuantizedType element = toQuantType(op.getQuantizer());
  RankedTensorType result = toBuiltinTensor(op.getType());
  if (!element || !result || !toBuiltinTensor(op.getInput().getType()))
    return;
  // A cast takes its quantizer from its type, so the codes must be just those.
  bool hasCodes = op.getType().hasCodes();
  if (hasCodes && toQuantizer(cast<quant::QuantizedType>(
                      result.getElementType())) != toQuantizer(element))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value input = getBuiltinValue(builder, op.getInput());
  RankedTensorType type = hasCodes ? result : result.clone(element);
  Value converted =
      usesQCast
          ? quant::QuantizeCastOp::create(builder, type, input).getResult()
          : emitExactCast(builder, input, op.getQuantizer(), type);
  if (!hasCodes)
    converted = quant::DequantizeCastOp::create(builder, result, converted);
  replaceWithCast(op, converted);
}

/// Returns the blocks along each axis of `whole`, which is a reshape of
/// `split`, if each of `steps` covers one block.
static std::optional<SmallVector<int64_t>>
countBlocks(ArrayRef<int64_t> whole, ArrayRef<int64_t> split,
            ArrayRef<int64_t> steps) {
  SmallVector<int64_t> numBlocks;
  size_t next = 0;
  for (int64_t size : whole) {
    int64_t covered = 1, blocks = 1;
    for (; covered < size && next < split.size(); ++next) {
      if (steps[next] != 1 && blocks != covered)
        return std::nullopt;
      covered *= split[next];
      blocks *= steps[next];
    }
    if (covered != size)
      return std::nullopt;
    numBlocks.push_back(blocks);
  }
  return numBlocks;
}

/// Converts a constant with an eps by block, of which `op` gives the counts.
static bool convertToSubChannel(DequantizeOp op) {
  auto getSoleUser = [](Operation *own) {
    return own && own->hasOneUse() ? *own->user_begin() : nullptr;
  };
  auto product = dyn_cast_if_present<MulOp>(getSoleUser(op));
  auto merge = dyn_cast_if_present<ReshapeOp>(getSoleUser(product));
  std::optional<TypedArray> codes = getConstantCounts(op.getInput());
  std::optional<TypedArray> steps =
      merge ? getConstantArray(product.getRhs()) : std::nullopt;
  Grid grid = getGrid(op.getInput());
  if (!codes || !steps || !grid.hasUnitSteps() || codes->size() == 0 ||
      codes->size() != product.getType().getNumElements().getStaticOrDynamic())
    return false;
  SmallVector<int64_t> shape = merge.getType().getShape();
  auto numBlocks = countBlocks(shape, codes->getShape(), steps->getShape());
  if (!numBlocks)
    return false;

  ImplicitLocOpBuilder builder(op.getLoc(), merge);
  SmallVector<int32_t> axes;
  SmallVector<int64_t> blockSizes;
  for (auto [axis, size, count] : llvm::enumerate(shape, *numBlocks)) {
    axes.push_back(static_cast<int32_t>(axis));
    blockSizes.push_back(size / count);
  }
  Type f32 = builder.getF32Type();
  Type storage =
      builder.getIntegerType(codes->getElementType().getIntOrFloatBitWidth());
  Interval range = grid.range.hull({0, 1});
  SilentErrors silent(op.getContext());
  function_ref<InFlightDiagnostic()> emitError = silent;
  Type element = quant::UniformQuantizedSubChannelType::getChecked(
      emitError, unsigned{quant::QuantizationFlags::Signed}, storage, f32,
      DenseElementsAttr::getFromRawBuffer(
          RankedTensorType::get(*numBlocks, f32), steps->getBytes()),
      cast<DenseElementsAttr>(
          builder.getZeroAttr(RankedTensorType::get(*numBlocks, storage))),
      ArrayRef(axes), ArrayRef(blockSizes), range.low, range.high);
  if (!element || steps->getBounds().first <= 0 ||
      codes->getElementType() != storage)
    return false;
  Value stored = quant::StorageCastOp::create(
      builder, RankedTensorType::get(shape, element),
      arith::ConstantOp::create(builder, codes->reshape(shape).toAttr()));
  merge.replaceAllUsesWith(
      createCast(builder,
                 quant::DequantizeCastOp::create(
                     builder, RankedTensorType::get(shape, f32), stored),
                 merge.getType()));
  return true;
}

static void convertToQuant(DequantizeOp op) {
  if (convertToSubChannel(op))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  RankedTensorType result = toBuiltinTensor(op.getType());
  if (Value codes = result ? getBuiltinValue(builder, op.getInput()) : Value())
    replaceWithCast(op,
                    quant::DequantizeCastOp::create(builder, result, codes));
}

static void convertToBuiltin(func::FuncOp function, BlockArgument argument) {
  auto own = dyn_cast<QTensorType>(argument.getType());
  RankedTensorType type = own ? toBuiltinTensor(own) : nullptr;
  if (!type)
    return;
  if (llvm::any_of(own.getAxes(), [](Axis axis) {
        return axis.name || !axis.size.isStatic();
      }))
    function.setArgAttr(argument.getArgNumber(), kAxesAttrName,
                        encodeAxes(function.getContext(), own.getAxes()));
  retypeBehindCast(argument, type);
}

namespace {
struct ConvertQTensorToQuant final
    : qtensor::impl::ConvertQTensorToQuantPassBase<ConvertQTensorToQuant> {
  using Base::Base;

  void runOnOperation() override {
    auto convertOp = [&](Operation *op) {
      if (auto quantize = dyn_cast<QuantizeOp>(op))
        convertToQuant(quantize, qcast);
      else if (auto dequantize = dyn_cast<DequantizeOp>(op))
        convertToQuant(dequantize);
    };
    convertFunctions(getOperation(), convertToBuiltin, convertOp,
                     getBuiltinValue);
  }
};
} // namespace
