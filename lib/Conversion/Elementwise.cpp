//===- Elementwise.cpp - Lower elementwise qtensor ops to linalg ----------===//

#include "LinalgBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

using Predicate = arith::CmpFPredicate;

static Value emitElementwise(LinalgBuilder &b, DimRuleOpInterface op,
                             ValueRange operands,
                             function_ref<Value(ValueRange)> body) {
  return b.emitGeneric(operands, op.getDimRule()->operandMaps,
                       b.emitEmptyResult(), body);
}

/// Returns `value` if it compares to `bound` by `keep`, and else `bound`.
static Value emitLimit(LinalgBuilder &b, Value value, Predicate keep,
                       double bound) {
  Value limit = b.emitScalar(value.getType(), bound);
  return arith::SelectOp::create(
      b, arith::CmpFOp::create(b, keep, value, limit), value, limit);
}

/// Returns an integer type that holds the codes of `type`, zero point or not.
static Type getWorkingType(Builder &b, QTensorType type) {
  Grid grid = type.getGrid();
  Interval all = grid.range.hull(grid.getCodeRange());
  return Interval::of(b.getI32Type()).contains(all) ? b.getI32Type()
                                                    : b.getI64Type();
}

/// Clamps `value` to `bounds`, with NaN going to the low one, and rounds it to
/// the nearest integer of type `to`.
static Value emitRound(LinalgBuilder &b, Value value, Interval bounds,
                       Type to) {
  value = emitLimit(b, value, Predicate::OGT, static_cast<double>(bounds.low));
  value = emitLimit(b, value, Predicate::OLT, static_cast<double>(bounds.high));
  return arith::FPToSIOp::create(b, to, math::RoundEvenOp::create(b, value));
}

/// Adds `amount` to `value`, which gives a code of `type`, and narrows it.
static Value emitStoredCode(LinalgBuilder &b, Value value, int64_t amount,
                            QTensorType type) {
  if (amount != 0)
    value = arith::AddIOp::create(
        b, value, b.emitScalar(value.getType(), static_cast<double>(amount)));
  Type stored = toBuiltinType(type).getElementType();
  if (stored.getIntOrFloatBitWidth() >= value.getType().getIntOrFloatBitWidth())
    return b.emitCodeCast(value, type, stored);
  // The flag lets a back end narrow with a saturating pack.
  auto fits = type.getElementType().isUnsignedInteger()
                  ? arith::IntegerOverflowFlags::nuw
                  : arith::IntegerOverflowFlags::nsw;
  return arith::TruncIOp::create(b, stored, value, fits);
}

static Value lowerQuantize(LinalgBuilder &b, QuantizeOp op,
                           QuantizeOp::Adaptor adaptor) {
  QuantizerAttr quantizer = op.getQuantizer();
  int64_t rank = op.getType().getRank();
  Type f32 = b.getF32Type();
  Value reciprocals = b.emitConstant(quantizer.getReciprocals(rank), f32);
  Value zeroPoints = b.emitConstant(quantizer.getZeroPoints(rank), f32);
  AffineMap channelMap = b.getBroadcastMap(reciprocals);

  auto body = [&](ValueRange elements) {
    Value x = elements[0], reciprocal = elements[1], zeroPoint = elements[2];
    Value code;
    if (quantizer.getFormula() == Formula::FusedShiftThenRound) {
      code = math::FmaOp::create(b, x, reciprocal, zeroPoint);
    } else {
      Value scaled = arith::MulFOp::create(b, x, reciprocal);
      if (quantizer.getFormula() == Formula::RoundThenShift)
        scaled = math::RoundEvenOp::create(b, scaled);
      code = arith::AddFOp::create(b, scaled, zeroPoint);
    }
    code = emitRound(b, code, {quantizer.getMinCode(), quantizer.getMaxCode()},
                     b.getI32Type());
    Value count = arith::SubIOp::create(
        b, code, arith::FPToSIOp::create(b, b.getI32Type(), zeroPoint));
    return emitStoredCode(b, count, getGrid(op).zeroPoint, op.getType());
  };
  return b.emitGeneric(
      {adaptor.getInput(), reciprocals, zeroPoints},
      {op.getDimRule()->operandMaps[0], channelMap, channelMap},
      b.emitEmptyResult(), body);
}

static Value lowerRescale(LinalgBuilder &b, RescaleOp op,
                          RescaleOp::Adaptor adaptor) {
  size_t numTerms = op.getInputs().size();
  Type sumType = op.getSumType();
  QTensorType type = op.getType();
  return emitElementwise(
      b, op, adaptor.getOperands(), [&](ValueRange elements) {
        Value sum = elements[2 * numTerms];
        for (auto [term, input] : llvm::enumerate(op.getInputs())) {
          QTensorType inputType = getTensorType(input);
          Value n = arith::SIToFPOp::create(
              b, sumType,
              b.emitCount(elements[term], inputType,
                          getWorkingType(b, inputType)));
          Value multiplier = elements[numTerms + term];
          if (sumType.isF32())
            sum = math::FmaOp::create(b, n, multiplier, sum);
          else
            sum = arith::AddFOp::create(
                b, arith::MulFOp::create(b, n, multiplier), sum);
        }
        if (!type.hasCodes())
          return sumType.isF32()
                     ? sum
                     : arith::TruncFOp::create(b, b.getF32Type(), sum)
                           .getResult();

        Grid grid = type.getGrid();
        Interval bounds = grid.range.shiftBy(op.getShift());
        Type working = Interval::of(b.getI32Type()).contains(bounds)
                           ? getWorkingType(b, type)
                           : b.getI64Type();
        return emitStoredCode(b, emitRound(b, sum, bounds, working),
                              grid.zeroPoint - op.getShift(), type);
      });
}

template <typename OpTy, typename ArithOp>
static Value lowerBinary(LinalgBuilder &b, OpTy op,
                         typename OpTy::Adaptor adaptor) {
  return emitElementwise(b, op, adaptor.getOperands(),
                         [&](ValueRange elements) {
                           return ArithOp::create(b, elements[0], elements[1]);
                         });
}

static Value lowerMul(LinalgBuilder &b, MulOp op, MulOp::Adaptor adaptor) {
  QTensorType type = op.getType();
  if (!type.hasCodes())
    return lowerBinary<MulOp, arith::MulFOp>(b, op, adaptor);
  Type working = getWorkingType(b, type);
  return emitElementwise(
      b, op, adaptor.getOperands(), [&](ValueRange elements) {
        Value lhs = b.emitCount(elements[0], op.getLhs().getType(), working);
        Value rhs = b.emitCount(elements[1], op.getRhs().getType(), working);
        return emitStoredCode(b, arith::MulIOp::create(b, lhs, rhs),
                              type.getGrid().zeroPoint, type);
      });
}

static Value lowerClamp(LinalgBuilder &b, ClampOp op,
                        ClampOp::Adaptor adaptor) {
  return emitElementwise(b, op, adaptor.getOperands(),
                         [&](ValueRange elements) {
                           auto [min, max] = op.getBounds();
                           Value value = elements[0];
                           if (op.getMin())
                             value = emitLimit(b, value, Predicate::UGE, min);
                           if (op.getMax())
                             value = emitLimit(b, value, Predicate::ULE, max);
                           return value;
                         });
}

void qtensor::populateElementwisePatterns(const TypeConverter &converter,
                                          RewritePatternSet &patterns) {
  patterns
      .add<LowerOp<QuantizeOp, lowerQuantize>, LowerOp<RescaleOp, lowerRescale>,
           LowerOp<AddOp, lowerBinary<AddOp, arith::AddFOp>>,
           LowerOp<DivOp, lowerBinary<DivOp, arith::DivFOp>>,
           LowerOp<MulOp, lowerMul>, LowerOp<ClampOp, lowerClamp>>(
          converter, patterns.getContext());
}
