//===- QTensorToQuant.cpp - Quantizers as upstream's casts ----------------===//

#include "Casts.h"
#include "ExactCast.h"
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

static void convertToQuant(DequantizeOp op) {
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
