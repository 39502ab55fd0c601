//===- ExactCast.cpp - A quantizer that keeps its bits upstream -----------===//

#include "ExactCast.h"

#include "qtensor/Conversion/QuantTypes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qtensor;

static Value emitNumber(ImplicitLocOpBuilder &b, double number) {
  return arith::ConstantOp::create(
      b, b.getF32FloatAttr(static_cast<float>(number)));
}

static Value emitCode(ImplicitLocOpBuilder &b, QuantizerAttr quantizer, Value x,
                      Value reciprocal, Value zeroPoint) {
  Value code;
  if (quantizer.getFormula() == Formula::FusedShiftThenRound) {
    code = math::FmaOp::create(b, x, reciprocal, zeroPoint);
  } else {
    code = arith::MulFOp::create(b, x, reciprocal);
    if (quantizer.getFormula() == Formula::RoundThenShift)
      code = math::RoundEvenOp::create(b, code);
    code = arith::AddFOp::create(b, code, zeroPoint);
  }
  if (quantizer.getFormula() != Formula::RoundThenShift)
    code = math::RoundEvenOp::create(b, code);
  // The first of these takes NaN to the lowest code.
  code = arith::MaxNumFOp::create(
      b, code, emitNumber(b, static_cast<double>(quantizer.getMinCode())));
  code = arith::MinNumFOp::create(
      b, code, emitNumber(b, static_cast<double>(quantizer.getMaxCode())));
  return arith::FPToSIOp::create(b, b.getI32Type(), code);
}

Value qtensor::emitExactCast(ImplicitLocOpBuilder &builder, Value input,
                             QuantizerAttr quantizer, RankedTensorType type) {
  auto element = cast<quant::QuantizedType>(type.getElementType());
  Type storage = element.getStorageType();
  int64_t rank = type.getRank();
  std::optional<int64_t> axis = quantizer.getAxis();
  AffineMap identity = builder.getMultiDimIdentityMap(rank);
  AffineMap channel = axis ? identity.getSliceMap(*axis, 1)
                           : AffineMap::get(rank, 0, builder.getContext());
  auto emitParameter = [&](const NDArray &values) -> Value {
    if (!axis)
      return emitNumber(builder, values.getValues().front());
    return arith::ConstantOp::create(
        builder, values.reshape({values.size()}).toAttr(builder.getF32Type()));
  };
  Value reciprocals = emitParameter(quantizer.getReciprocals(rank));
  Value zeroPoints = emitParameter(quantizer.getZeroPoints(rank));
  Value empty = tensor::EmptyOp::create(
      builder, tensor::getMixedSizes(builder, builder.getLoc(), input),
      storage);

  auto generic = linalg::GenericOp::create(
      builder, empty.getType(), ValueRange{input, reciprocals, zeroPoints},
      empty, ArrayRef<AffineMap>{identity, channel, channel, identity},
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [&](OpBuilder &nested, Location loc, ValueRange elements) {
        ImplicitLocOpBuilder b(loc, nested);
        Value code =
            emitCode(b, quantizer, elements[0], elements[1], elements[2]);
        if (code.getType() != storage)
          code = arith::TruncIOp::create(b, storage, code);
        linalg::YieldOp::create(b, code);
      });
  generic->setDiscardableAttr(
      QTensorDialect::kFormulaAttrName,
      builder.getStringAttr(stringifyFormula(quantizer.getFormula())));
  generic->setDiscardableAttr(QTensorDialect::kCodeTypeAttrName,
                              TypeAttr::get(element));
  return quant::StorageCastOp::create(builder, type, generic.getResult(0));
}

std::optional<Quantization> Quantization::match(Value codes) {
  auto element =
      dyn_cast<quant::QuantizedType>(getElementTypeOrSelf(codes.getType()));
  QuantizerAttr quantizer = element ? toQuantizer(element) : nullptr;
  if (!quantizer)
    return std::nullopt;
  if (auto qcast = codes.getDefiningOp<quant::QuantizeCastOp>())
    return Quantization{qcast.getInput(), quantizer};

  auto scast = codes.getDefiningOp<quant::StorageCastOp>();
  auto generic =
      scast ? scast.getInput().getDefiningOp<linalg::GenericOp>() : nullptr;
  if (!generic ||
      generic->getDiscardableAttr(QTensorDialect::kCodeTypeAttrName) !=
          TypeAttr::get(element) ||
      generic.getInputs().empty() ||
      !generic.getIndexingMapsArray().front().isIdentity())
    return std::nullopt;
  Value input = generic.getInputs().front();
  auto name =
      generic->getAttrOfType<StringAttr>(QTensorDialect::kFormulaAttrName);
  std::optional<Formula> formula =
      symbolizeFormula(name ? name.getValue() : "");
  if (!formula ||
      input.getType() !=
          cast<ShapedType>(codes.getType()).clone(element.getExpressedType()))
    return std::nullopt;
  return Quantization{
      input,
      QuantizerAttr::get(codes.getContext(), *formula, quantizer.getAxis(),
                         quantizer.getScales(), quantizer.getZeroPoints(),
                         quantizer.getMinCode(), quantizer.getMaxCode(),
                         quantizer.getRounding())};
}
