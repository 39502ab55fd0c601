//===- QuantToQTensor.cpp - Upstream's casts as quantizers ----------------===//

#include "Casts.h"
#include "ExactCast.h"
#include "SilentErrors.h"
#include "qtensor/Conversion/Passes.h"
#include "qtensor/Conversion/QuantTypes.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

namespace mlir::qtensor {
#define GEN_PASS_DEF_CONVERTQUANTTOQTENSORPASS
#include "qtensor/Conversion/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Returns a constant of `type`, or null if `value` is not one.
static Value emitQTensorConstant(OpBuilder &builder, Value value,
                                 QTensorType type) {
  auto storageCast = value.getDefiningOp<quant::StorageCastOp>();
  ElementsAttr stored;
  if (!matchPattern(storageCast ? storageCast.getInput() : value,
                    m_Constant(&stored)))
    return {};
  // NDArray reads no widths such as 4.
  if (auto integers = dyn_cast<DenseIntElementsAttr>(stored))
    stored = integers.mapValues(
        builder.getI64Type(), [](const APInt &code) { return code.sext(64); });
  if (failed(NDArray::verifyAttr(stored, SilentErrors(builder.getContext()))))
    return {};
  NDArray elements = NDArray::fromAttr(stored);
  // Signless storage has been read as signed.
  if (storageCast && !storageCast.getQuantizedType().isSigned()) {
    double count = std::ldexp(1, storageCast.getIntegerType().getWidth());
    elements = elements.map(
        [&](double code) { return code < 0 ? code + count : code; });
  }
  return ConstantOp::create(builder, value.getLoc(), elements,
                            type.getElementType(), type.getGrid());
}

/// Returns `value` as a qtensor tensor, or null if it has no such form.
static Value getQTensorValue(OpBuilder &builder, Value value) {
  auto builtin = dyn_cast<RankedTensorType>(value.getType());
  if (Value source = getCastSource(value);
      builtin && source && isa<QTensorType>(source.getType()))
    return source;
  if (!builtin || !builtin.hasStaticShape())
    return {};
  QTensorType type =
      fromBuiltinTensor(builtin, getUnnamedAxes(builtin.getShape()));
  if (!type)
    return {};
  Value constant = emitQTensorConstant(builder, value, type);
  return constant ? constant : createCast(builder, value, type);
}

/// Replaces `op`, which gives `codes` or is a `quant.dcast` of them, with the
/// quantizer that they come from.
static LogicalResult replaceWithQuantizer(Operation *op, Value codes) {
  ImplicitLocOpBuilder builder(codes.getLoc(), op);
  std::optional<Quantization> found = Quantization::match(codes);
  Value input = found ? getQTensorValue(builder, found->input) : Value();
  if (!input)
    return failure();
  QTensorType type =
      fromBuiltinTensor(cast<RankedTensorType>(op->getResult(0).getType()),
                        getTensorType(input).getAxes());
  if (!type)
    return failure();
  replaceWithCast(op,
                  QuantizeOp::create(builder, type, input, found->quantizer));
  return success();
}

static void convertQuantizeCast(Operation *op) {
  // The casts back to floats will each become a fake quantizer.
  if (!llvm::all_of(op->getUsers(), llvm::IsaPred<quant::DequantizeCastOp>))
    (void)replaceWithQuantizer(op, op->getResult(0));
}

static void convertDequantizeCast(quant::DequantizeCastOp op) {
  if (succeeded(replaceWithQuantizer(op, op.getInput())))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  if (Value codes = getQTensorValue(builder, op.getInput()))
    replaceWithCast(op, DequantizeOp::create(
                            builder,
                            QTensorType::get(getTensorType(codes).getAxes(),
                                             builder.getF32Type()),
                            codes));
}

/// Lets the qtensor ops that were left behind a cast read their operand again.
static void bypassCast(UnrealizedConversionCastOp op) {
  if (op->getNumResults() != 1 || !getCastSource(op.getResult(0)))
    return;
  auto wanted = dyn_cast<QTensorType>(op.getType(0));
  OpBuilder builder(op);
  Value value = wanted ? getQTensorValue(builder, op.getOperand(0)) : Value();
  if (!value)
    return;
  QTensorType type = getTensorType(value);
  // What is known of a float tensor's grid is inferred again.
  if (type.getSizes() == wanted.getSizes() &&
      type.getElementType() == wanted.getElementType() &&
      (!type.hasCodes() || type.getGrid() == wanted.getGrid()))
    op.getResult(0).replaceAllUsesWith(value);
}

static void convertToQTensor(func::FuncOp function, BlockArgument argument) {
  auto builtin = dyn_cast<RankedTensorType>(argument.getType());
  if (!builtin)
    return;
  unsigned index = argument.getArgNumber();
  SmallVector<Axis> axes = getUnnamedAxes(builtin.getShape());
  if (auto encoded = function.getArgAttrOfType<ArrayAttr>(
          index, QTensorDialect::kAxesAttrName))
    for (auto [axis, attr] : llvm::zip(axes, encoded))
      axis = decodeAxis(attr).value_or(axis);
  if (QTensorType type = fromBuiltinTensor(builtin, axes)) {
    function.removeArgAttr(index, QTensorDialect::kAxesAttrName);
    retypeBehindCast(argument, type);
  }
}

static void convertOpToQTensor(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<quant::QuantizeCastOp, quant::StorageCastOp>(convertQuantizeCast)
      .Case<quant::DequantizeCastOp>(convertDequantizeCast)
      .Case<UnrealizedConversionCastOp>(bypassCast);
}

namespace {
struct ConvertQuantToQTensor final
    : qtensor::impl::ConvertQuantToQTensorPassBase<ConvertQuantToQTensor> {
  void runOnOperation() override {
    convertFunctions(getOperation(), convertToQTensor, convertOpToQTensor,
                     getQTensorValue);
  }
};
} // namespace
