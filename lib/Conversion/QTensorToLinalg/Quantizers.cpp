//===- Quantizers.cpp - Lower the ops that round to codes -----------------===//

#include "EmittedFloat.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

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

/// Returns the narrowest type in which no step of a fixed-point sum overflows.
static IntegerType getFixedPointType(RescaleOp op, int bits, int offsetShift) {
  auto getMagnitude = [](Value value) {
    return static_cast<double>(getGrid(value).range.getMagnitude());
  };
  double bound = std::ldexp(getMagnitude(op.getOffset()) + 1, offsetShift) +
                 std::ldexp(1, bits);
  for (auto [input, multiplier] :
       llvm::zip_equal(op.getInputs(), op.getMultipliers()))
    bound += getMagnitude(input) * getMagnitude(multiplier);
  Grid grid = getGrid(op);
  bound = std::max(bound, static_cast<double>(grid.range.shiftBy(op.getShift())
                                                  .hull(grid.getCodeRange())
                                                  .getMagnitude()));
  // The bound itself is rounded, so it keeps a bit to spare.
  return IntegerType::get(op.getContext(),
                          bound < 0x1p30 ? 32 : (bound < 0x1p62 ? 64 : 128));
}

/// Rounds `sum / 2^bits`. The shift floors, and a bias does the rest.
static Value emitRoundingShift(LinalgBuilder &b, Value sum, int bits,
                               Rounding rounding) {
  if (bits == 0)
    return sum;
  Type type = sum.getType();
  auto getLowBits = [&](unsigned count) -> Value {
    return arith::ConstantOp::create(
        b, b.getIntegerAttr(type, APInt::getLowBitsSet(
                                      type.getIntOrFloatBitWidth(), count)));
  };
  auto shiftRight = [&](Value value, unsigned amount) -> Value {
    return arith::ShRSIOp::create(b, value, b.emitScalar(type, amount));
  };
  Value bias;
  switch (rounding) {
  case Rounding::NearestEven:
    bias = arith::AndIOp::create(b, shiftRight(sum, bits), getLowBits(1));
    bias = arith::AddIOp::create(b, bias, getLowBits(bits - 1));
    break;
  case Rounding::Floor:
    return shiftRight(sum, bits);
  case Rounding::Ceil:
    bias = getLowBits(bits);
    break;
  case Rounding::Trunc:
    bias = shiftRight(sum, type.getIntOrFloatBitWidth() - 1);
    bias = arith::AndIOp::create(b, bias, getLowBits(bits));
    break;
  }
  return shiftRight(arith::AddIOp::create(b, sum, bias), bits);
}

static Value emitFixedPointRescale(LinalgBuilder &b, RescaleOp op,
                                   ValueRange elements) {
  int bits = op.getFractionBits(op.getMultipliers().front());
  int offsetShift = bits - op.getFractionBits(op.getOffset());
  Type sumType = getFixedPointType(op, bits, offsetShift);
  // Widening from i32 last lets a back end use a 32 by 32 bit multiply.
  auto read = [&](size_t operand) {
    QTensorType type = getTensorType(op->getOperand(operand));
    Value count = b.emitCount(elements[operand], type, b.getWorkingType(type));
    return convertScalarToDtype(b, b.getLoc(), count, sumType,
                                /*isUnsignedCast=*/false);
  };
  size_t numTerms = op.getInputs().size();
  Value sum = read(2 * numTerms);
  sum = b.createOrFold<arith::ShLIOp>(sum, b.emitScalar(sumType, offsetShift));
  for (size_t term : llvm::seq(numTerms)) {
    Value n = read(term), multiplier = read(numTerms + term);
    sum =
        arith::AddIOp::create(b, sum, arith::MulIOp::create(b, n, multiplier));
  }
  Grid grid = getGrid(op);
  Value rounded = b.emitClamp(emitRoundingShift(b, sum, bits, op.getRounding()),
                              grid.range.shiftBy(op.getShift()));
  return b.emitStoredCode(rounded, grid.zeroPoint - op.getShift(),
                          op.getType());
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
