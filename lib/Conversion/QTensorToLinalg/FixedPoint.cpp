//===- FixedPoint.cpp - Lower a fixed-point rescale -----------------------===//

#include "FixedPoint.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::qtensor;

static double getMostSteps(Value value) {
  return static_cast<double>(getGrid(value).range.getMagnitude());
}

/// Returns the narrowest type in which no step of the sum overflows, if that is
/// computed with `kept` bits after the point.
static IntegerType getFixedPointType(RescaleOp op, int kept) {
  double bound = std::ldexp(getMostSteps(op.getOffset()) + 1,
                            kept - op.getFractionBits(op.getOffset())) +
                 std::ldexp(1, kept);
  for (auto [input, multiplier] :
       llvm::zip_equal(op.getInputs(), op.getMultipliers()))
    bound += std::ldexp(getMostSteps(input) * getMostSteps(multiplier),
                        kept - op.getFractionBits(multiplier));
  Grid grid = getGrid(op);
  bound = std::max(bound, static_cast<double>(grid.range.shiftBy(op.getShift())
                                                  .hull(grid.getCodeRange())
                                                  .getMagnitude()));
  // The bound itself is rounded, so it keeps a bit to spare.
  return IntegerType::get(op.getContext(),
                          bound < 0x1p30 ? 32 : (bound < 0x1p62 ? 64 : 128));
}

/// Whether all but the high word of one product of words can be dropped before
/// the offset is added. Under a floor, that changes no result.
static bool needsOnlyHighWord(RescaleOp op, int offsetShift) {
  return op.getInputs().size() == 1 && op.getRounding() == Rounding::Floor &&
         offsetShift <= 32 &&
         getMostSteps(op.getMultipliers().front()) <= INT32_MAX &&
         std::ldexp(getMostSteps(op.getInputs().front()), 32 - offsetShift) <=
             INT32_MAX &&
         getFixedPointType(op, op.getFractionBits(op.getOffset()))
             .isInteger(32);
}

/// LLVM selects a multiplication's high word from this, where a core has one.
static Value emitHighWord(LinalgBuilder &b, Value lhs, Value rhs) {
  Type wide = b.getI64Type();
  Value left = arith::ExtSIOp::create(b, wide, lhs);
  Value right = arith::ExtSIOp::create(b, wide, rhs);
  Value product = arith::MulIOp::create(b, left, right);
  Value high = arith::ShRSIOp::create(b, product, b.emitScalar(wide, 32));
  return arith::TruncIOp::create(b, lhs.getType(), high);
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

/// Whether the result is a wide one, on the way to another rescale, whose range
/// holds every sum.
static bool needsNoClamp(RescaleOp op) {
  auto getEnds = [](Value value, int bits) {
    Interval range = getGrid(value).range;
    return std::array{std::ldexp(range.low, -bits),
                      std::ldexp(range.high, -bits)};
  };
  auto [least, greatest] =
      getEnds(op.getOffset(), op.getFractionBits(op.getOffset()));
  for (auto [input, multiplier] :
       llvm::zip_equal(op.getInputs(), op.getMultipliers())) {
    auto [a, b] = getEnds(input, 0);
    auto [c, d] = getEnds(multiplier, op.getFractionBits(multiplier));
    least += std::min({a * c, a * d, b * c, b * d});
    greatest += std::max({a * c, a * d, b * c, b * d});
  }
  Interval range = getGrid(op).range.shiftBy(op.getShift());
  return op.getType().getElementType().getIntOrFloatBitWidth() >= 32 &&
         static_cast<double>(range.low) < least - 0.5 &&
         greatest + 0.5 < static_cast<double>(range.high);
}

Value qtensor::emitFixedPointRescale(LinalgBuilder &b, RescaleOp op,
                                     ValueRange elements) {
  int bits = op.getFractionBits(op.getMultipliers().front());
  int offsetShift = bits - op.getFractionBits(op.getOffset());
  Type sumType = getFixedPointType(op, bits);
  bool keepsHighWord =
      !sumType.isInteger(32) && needsOnlyHighWord(op, offsetShift);
  if (keepsHighWord)
    sumType = b.getI32Type();
  // Widening from i32 last lets a back end use a 32 by 32 bit multiply.
  auto read = [&](size_t operand, int shift = 0) {
    QTensorType type = getTensorType(op->getOperand(operand));
    Value count = b.emitCount(elements[operand], type, b.getWorkingType(type));
    count = convertScalarToDtype(b, b.getLoc(), count, sumType,
                                 /*isUnsignedCast=*/false);
    return shift == 0 ? count
                      : b.createOrFold<arith::ShLIOp>(
                            count, b.emitScalar(sumType, shift));
  };
  size_t numTerms = op.getInputs().size();
  Value sum = read(2 * numTerms, keepsHighWord ? 0 : offsetShift);
  for (size_t term : llvm::seq(numTerms)) {
    Value n = read(term, keepsHighWord ? 32 - offsetShift : 0);
    Value multiplier = read(numTerms + term);
    sum = arith::AddIOp::create(b, sum,
                                keepsHighWord
                                    ? emitHighWord(b, n, multiplier)
                                    : arith::MulIOp::create(b, n, multiplier));
  }
  Grid grid = getGrid(op);
  Value rounded = emitRoundingShift(
      b, sum, keepsHighWord ? bits - offsetShift : bits, op.getRounding());
  if (!needsNoClamp(op))
    rounded = b.emitClamp(rounded, grid.range.shiftBy(op.getShift()));
  return b.emitStoredCode(rounded, grid.zeroPoint - op.getShift(),
                          op.getType());
}
