//===- QuantToQTensor.cpp - Upstream's casts as quantizers ----------------===//

#include "Casts.h"
#include "ExactCast.h"
#include "LinalgRaiser.h"
#include "SilentErrors.h"
#include "qtensor/Conversion/Passes.h"
#include "qtensor/Conversion/QuantTypes.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Import/Builder/Layers.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

namespace mlir::qtensor {
#define GEN_PASS_DEF_CONVERTQUANTTOQTENSORPASS
#include "qtensor/Conversion/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the floats or the codes of `value`, if it is a constant.
static std::optional<TypedArray> getStoredConstant(Value value) {
  auto storageCast = value.getDefiningOp<quant::StorageCastOp>();
  ElementsAttr stored;
  if (!matchPattern(storageCast ? storageCast.getInput() : value,
                    m_Constant(&stored)))
    return std::nullopt;
  MLIRContext *context = value.getContext();
  bool isUnsigned = storageCast && !storageCast.getQuantizedType().isSigned();
  Type i64 = IntegerType::get(context, 64);
  if (auto integers = dyn_cast<DenseIntElementsAttr>(stored);
      integers && !isStorageType(stored.getElementType()))
    stored = integers.mapValues(
        i64, [](const APInt &code) { return code.sext(64); });
  if (failed(TypedArray::verifyAttr(stored, SilentErrors(context))))
    return std::nullopt;
  TypedArray array = TypedArray::fromAttr(stored);
  if (!isUnsigned)
    return array;
  // Storage is signless, which reads as signed.
  unsigned width = storageCast.getIntegerType().getWidth();
  Type byte = IntegerType::get(context, 8, IntegerType::Unsigned);
  if (width == 8)
    return array.bitcast(byte);
  return array.zip(
      NDArray::scalar(array.getRank(), std::ldexp(1, static_cast<int>(width))),
      width < 8 ? byte : i64,
      [](double code, double count) { return code < 0 ? code + count : code; });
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
  if (std::optional<TypedArray> stored = getStoredConstant(value))
    return ConstantOp::create(builder, value.getLoc(),
                              stored->convert(type.getElementType()),
                              type.getGrid());
  return createCast(builder, value, type);
}

/// Replaces `op`, which gives `codes` or is a `quant.dcast` of them, with the
/// quantizer that they come from. Returns what replaces it, or null.
static Value replaceWithQuantizer(Operation *op, Value codes) {
  ImplicitLocOpBuilder builder(codes.getLoc(), op);
  std::optional<Quantization> found = Quantization::match(codes);
  Value input = found ? getQTensorValue(builder, found->input) : Value();
  if (!input)
    return {};
  QTensorType type =
      fromBuiltinTensor(cast<RankedTensorType>(op->getResult(0).getType()),
                        getTensorType(input).getAxes());
  if (!type)
    return {};
  return replaceWithCast(
      op, QuantizeOp::create(builder, type, input, found->quantizer));
}

static void convertQuantizeCast(Operation *op) {
  // The casts back to floats will each become a fake quantizer.
  if (!llvm::all_of(op->getUsers(), llvm::IsaPred<quant::DequantizeCastOp>))
    replaceWithQuantizer(op, op->getResult(0));
}

/// Returns the values of constant `codes` of `type`, or null.
static Value emitValues(Emitter &emitter, const TypedArray &codes,
                        quant::QuantizedType type) {
  auto blocked = dyn_cast<quant::UniformQuantizedSubChannelType>(type);
  if (!blocked) {
    QuantizerAttr quantizer = toQuantizer(type);
    return quantizer ? emitDequantized(emitter, codes, quantizer) : Value();
  }
  if (!type.getExpressedType().isF32() || codes.size() == 0)
    return {};
  auto zeroPoints = blocked.getZeroPoints().mapValues(
      IntegerType::get(type.getContext(), 64), [&](const APInt &code) {
        return type.isSigned() ? code.sext(64) : code.zext(64);
      });
  NDArray scales = NDArray::fromAttr(blocked.getScales());
  return emitDequantizedBlocks(emitter, codes, scales.getShape(), scales,
                               NDArray::fromAttr(zeroPoints));
}

/// Returns what replaces `op`, or else its own result.
static Value convertDequantizeCast(quant::DequantizeCastOp op) {
  if (Value fakeQuantized = replaceWithQuantizer(op, op.getInput()))
    return fakeQuantized;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  if (Value codes = getQTensorValue(builder, op.getInput()))
    return replaceWithCast(
        op,
        DequantizeOp::create(builder,
                             QTensorType::get(getTensorType(codes).getAxes(),
                                              builder.getF32Type()),
                             codes));
  // No type has blocks, or a zero point for each channel. A constant needs
  // none.
  std::optional<TypedArray> stored = getStoredConstant(op.getInput());
  Emitter emitter(op.getLoc(), op->getBlock(), op->getIterator());
  Value values =
      stored ? emitValues(emitter, *stored, op.getQuantizedType()) : Value();
  return values ? replaceWithCast(op, values) : op.getResult();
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
  if (auto encoded = function.getArgAttrOfType<ArrayAttr>(index, kAxesAttrName))
    for (auto [axis, attr] : llvm::zip(axes, encoded))
      axis = decodeAxis(attr).value_or(axis);
  if (QTensorType type = fromBuiltinTensor(builtin, axes)) {
    function.removeArgAttr(index, kAxesAttrName);
    retypeBehindCast(argument, type);
  }
}

namespace {
/// Converts ops in order. Those on what a `quant.dcast` gives are raised too.
class QDQConverter {
public:
  explicit QDQConverter(ModuleOp module);

  void convert(Operation *op);

private:
  void raise(Operation *op);

  /// The results of dcasts and of raised ops, and pads of those.
  DenseSet<Value> quantized;
  /// The ops that a qcast of dynamic size is computed by. Raising them carries
  /// the bounds of the arguments' sizes to it.
  SetVector<Operation *> dynamicSources;
};
} // namespace

QDQConverter::QDQConverter(ModuleOp module) {
  module.walk([&](quant::QuantizeCastOp op) { dynamicSources.insert(op); });
  for (size_t index = 0; index < dynamicSources.size(); ++index)
    for (Value operand : dynamicSources[index]->getOperands())
      if (auto type = dyn_cast<RankedTensorType>(operand.getType());
          type && !type.hasStaticShape() && operand.getDefiningOp())
        dynamicSources.insert(operand.getDefiningOp());
}

void QDQConverter::raise(Operation *op) {
  bool isQuantized = llvm::any_of(op->getOperands(), [&](Value value) {
    return quantized.contains(value);
  });
  if (!isQuantized && !dynamicSources.contains(op) && !reshapesCodes(op))
    return;
  // A pad is raised along with the op that reads it, which may take it in.
  if (isa<tensor::PadOp>(op) &&
      !llvm::any_of(op->getUsers(), llvm::IsaPred<quant::QuantizeCastOp>)) {
    if (isQuantized)
      quantized.insert(op->getResult(0));
    return;
  }
  Value raised;
  {
    // What the builder refuses stays as it is.
    ScopedDiagnosticHandler silence(op->getContext(), [](Diagnostic &) {});
    raised = LinalgRaiser(op, getQTensorValue).raise(op);
  }
  if (raised) {
    Value result = replaceWithCast(op, raised);
    if (isQuantized)
      quantized.insert(result);
    return;
  }
  if (auto structured = dyn_cast<linalg::LinalgOp>(op);
      isQuantized && structured && structured.getNumReductionLoops() != 0)
    emitWarning(op->getLoc())
        << op->getName()
        << " has quantized operands, but stays in float: no qtensor op has its "
           "indexing maps, its body and its sizes";
}

void QDQConverter::convert(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<quant::QuantizeCastOp, quant::StorageCastOp>(convertQuantizeCast)
      .Case([&](quant::DequantizeCastOp cast) {
        quantized.insert(convertDequantizeCast(cast));
      })
      .Case<UnrealizedConversionCastOp>(bypassCast)
      .Default([&](Operation *other) { raise(other); });
}

namespace {
struct ConvertQuantToQTensor final
    : qtensor::impl::ConvertQuantToQTensorPassBase<ConvertQuantToQTensor> {
  void runOnOperation() override {
    QDQConverter converter(getOperation());
    convertFunctions(
        getOperation(), convertToQTensor,
        [&](Operation *op) { converter.convert(op); }, getQTensorValue);
  }
};
} // namespace
