//===- Quantizers.cpp - Lower the ops that round to codes -----------------===//

#include "EmittedFloat.h"
#include "FixedPoint.h"

using namespace mlir;
using namespace mlir::qtensor;

using Predicate = arith::CmpFPredicate;

static Value emitRound(LinalgBuilder &b, Value value, Rounding rounding) {
  return EmittedFloat(b, value).round(rounding).getValue();
}

/// Clamps `value` to `bounds`, with NaN going to the low one, and rounds it to
/// an integer of type `to`.
static Value emitRoundToInteger(LinalgBuilder &b, Value value, Interval bounds,
                                Type to, Rounding rounding) {
  value = b.emitLimit(value, Predicate::OGT, static_cast<double>(bounds.low));
  value = b.emitLimit(value, Predicate::OLT, static_cast<double>(bounds.high));
  return arith::FPToSIOp::create(b, to, emitRound(b, value, rounding));
}

static Value lowerQuantize(LinalgBuilder &b, QuantizeOp op,
                           QuantizeOp::Adaptor adaptor) {
  QuantizerAttr quantizer = op.getQuantizer();
  Rounding rounding = quantizer.getRounding();
  int64_t rank = op.getType().getRank();
  Type f32 = b.getF32Type();
  Value reciprocals = b.emitConstant(quantizer.getReciprocals(rank), f32);
  Value zeroPoints = b.emitConstant(quantizer.getZeroPoints(rank), f32);
  AffineMap channelMap = b.getBroadcastMap(reciprocals);

  auto body = [&](ValueRange elements) {
    Value x = elements[0], reciprocal = elements[1], zeroPoint = elements[2];
    bool roundsFirst = quantizer.getFormula() == Formula::RoundThenShift;
    if (roundsFirst && !quantizer.getAxis()) {
      // Clamping to whole counts commutes with rounding, so that happens once.
      Interval codes{quantizer.getMinCode(), quantizer.getMaxCode()};
      Value count =
          emitRoundToInteger(b, arith::MulFOp::create(b, x, reciprocal),
                             codes.shiftBy(-quantizer.getZeroPoints()[0]),
                             b.getI32Type(), rounding);
      return b.emitStoredCode(count, getGrid(op).zeroPoint, op.getType());
    }
    Value code;
    if (quantizer.getFormula() == Formula::FusedShiftThenRound) {
      code = math::FmaOp::create(b, x, reciprocal, zeroPoint);
    } else {
      Value scaled = arith::MulFOp::create(b, x, reciprocal);
      code = arith::AddFOp::create(
          b, roundsFirst ? emitRound(b, scaled, rounding) : scaled, zeroPoint);
    }
    code = emitRoundToInteger(
        b, code, {quantizer.getMinCode(), quantizer.getMaxCode()},
        b.getI32Type(), roundsFirst ? Rounding::NearestEven : rounding);
    Value count = arith::SubIOp::create(
        b, code, arith::FPToSIOp::create(b, b.getI32Type(), zeroPoint));
    return b.emitStoredCode(count, getGrid(op).zeroPoint, op.getType());
  };
  return b.emitGeneric({adaptor.getInput(), reciprocals, zeroPoints},
                       {op.getDimRule()->getIndexingMap(0, b.getContext()),
                        channelMap, channelMap},
                       b.emitEmptyResult(), body);
}

static Value lowerEncode(LinalgBuilder &b, EncodeOp op,
                         EncodeOp::Adaptor adaptor) {
  QTensorType type = op.getType();
  Grid grid = type.getGrid();
  Type f64 = b.getF64Type();
  Value steps = b.emitConstant(grid.eps.getSteps(type.getRank()), f64);
  return b.emitGeneric(
      {adaptor.getInput(), steps},
      {op.getDimRule()->getIndexingMap(0, b.getContext()),
       b.getBroadcastMap(steps)},
      b.emitEmptyResult(), [&](ValueRange elements) {
        Value count = arith::DivFOp::create(
            b, arith::ExtFOp::create(b, f64, elements[0]), elements[1]);
        count = emitRoundToInteger(b, count, grid.range, b.getWorkingType(type),
                                   Rounding::NearestEven);
        return b.emitStoredCode(count, grid.zeroPoint, type);
      });
}

//===----------------------------------------------------------------------===//
// Rescales
//===----------------------------------------------------------------------===//

static Value emitFloatRescale(LinalgBuilder &b, RescaleOp op,
                              ValueRange elements) {
  size_t numTerms = op.getInputs().size();
  Type sumType = op.getSumType();
  Value sum = elements[2 * numTerms];
  for (auto [term, input] : llvm::enumerate(op.getInputs())) {
    QTensorType inputType = getTensorType(input);
    Value n = arith::SIToFPOp::create(
        b, sumType,
        b.emitCount(elements[term], inputType, b.getWorkingType(inputType)));
    Value multiplier = elements[numTerms + term];
    if (term == 0 && isZeros(op.getOffset()) &&
        getSplatValue(op.getMultipliers()[term]) == 1)
      sum = n;
    else if (sumType.isF32())
      sum = math::FmaOp::create(b, n, multiplier, sum);
    else
      sum = arith::AddFOp::create(b, arith::MulFOp::create(b, n, multiplier),
                                  sum);
  }
  QTensorType type = op.getType();
  if (!type.hasCodes())
    return sumType.isF32()
               ? sum
               : arith::TruncFOp::create(b, b.getF32Type(), sum).getResult();

  Grid grid = type.getGrid();
  Interval bounds = grid.range.shiftBy(op.getShift());
  Type working = Interval::of(b.getI32Type()).contains(bounds)
                     ? b.getWorkingType(type)
                     : b.getI64Type();
  return b.emitStoredCode(
      emitRoundToInteger(b, sum, bounds, working, op.getRounding()),
      grid.zeroPoint - op.getShift(), type);
}

static Value lowerRescale(LinalgBuilder &b, RescaleOp op,
                          RescaleOp::Adaptor adaptor) {
  return b.emitElementwise(adaptor.getOperands(), [&](ValueRange elements) {
    return op.isFixedPoint() ? emitFixedPointRescale(b, op, elements)
                             : emitFloatRescale(b, op, elements);
  });
}

void qtensor::populateQuantizerPatterns(const TypeConverter &converter,
                                        RewritePatternSet &patterns) {
  patterns
      .add<LowerOp<QuantizeOp, lowerQuantize>, LowerOp<EncodeOp, lowerEncode>,
           LowerOp<RescaleOp, lowerRescale>>(converter, patterns.getContext());
}
