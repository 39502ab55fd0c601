//===- Rescale.cpp - rescale ----------------------------------------------===//

#include "../OpSyntax.h"
#include "OpSupport.h"

using namespace mlir;
using namespace mlir::qtensor;

int RescaleOp::getFractionBits(Value operand) {
  return -std::ilogb(*getGrid(operand).eps.getPerTensorStep());
}

Grid RescaleOp::inferGrid() {
  return getType().hasCodes() ? getGrid(*this) : Grid::none();
}

//===----------------------------------------------------------------------===//
// Bits
//===----------------------------------------------------------------------===//

/// Rounds `sum / 2^bits`.
static __int128 roundFixedPoint(__int128 sum, int bits, Rounding rounding) {
  __int128 floor = sum >> bits, twiceFraction = 2 * (sum - (floor << bits));
  __int128 one = __int128{1} << bits;
  switch (rounding) {
  case Rounding::NearestEven:
    return floor + (twiceFraction > one || (twiceFraction == one && floor % 2));
  case Rounding::Floor:
    return floor;
  case Rounding::Ceil:
    return floor + (twiceFraction != 0);
  case Rounding::Trunc:
    return floor + (twiceFraction != 0 && sum < 0);
  }
  llvm_unreachable("unknown rounding");
}

static NDArray evaluateFixedPoint(RescaleOp op, OperandArrays arrays,
                                  ArrayRef<int64_t> shape) {
  size_t numTerms = op.getInputs().size();
  int bits = op.getFractionBits(op.getMultipliers().front());
  int offsetBits = op.getFractionBits(op.getOffset());
  Interval range = getGrid(op).range;
  Rounding rounding = op.getRounding();
  int64_t shift = op.getShift();

  return NDArray::tabulate(shape, [&](Index index) {
    auto read = [&](size_t operand) -> __int128 {
      return static_cast<int64_t>(arrays[operand]->at(index));
    };
    __int128 sum = read(2 * numTerms) << (bits - offsetBits);
    for (size_t term = 0; term < numTerms; ++term)
      sum += read(term) * read(numTerms + term);
    return static_cast<double>(static_cast<int64_t>(std::clamp<__int128>(
        roundFixedPoint(sum, bits, rounding) - shift, range.low, range.high)));
  });
}

NDArray RescaleOp::evaluate(OperandArrays arrays, const SymbolValues &symbols) {
  SmallVector<int64_t> shape = symbols.getShape(getType());
  if (isFixedPoint())
    return evaluateFixedPoint(*this, arrays, shape);
  size_t numTerms = getInputs().size();
  bool isF32 = getSumType().isF32();
  bool hasCodes = getType().hasCodes();
  Interval bounds = getGrid(*this).range.shiftBy(getShift());
  Rounding rounding = getRounding();
  int64_t shift = getShift();

  return NDArray::tabulate(shape, [&](Index index) -> double {
    double sum = arrays.back()->at(index);
    for (size_t term = 0; term < numTerms; ++term) {
      double n = arrays[term]->at(index);
      double multiplier = arrays[numTerms + term]->at(index);
      sum = isF32 ? std::fma(toF32(n), toF32(multiplier), toF32(sum))
                  : n * multiplier + sum;
    }
    if (!hasCodes)
      return toF32(sum);
    double rounded = roundAs(rounding, clampToRange(sum, bounds));
    return static_cast<double>(static_cast<int64_t>(rounded) - shift);
  });
}

//===----------------------------------------------------------------------===//
// Verifier
//===----------------------------------------------------------------------===//

static bool isFixedPointNumber(Value operand) {
  Grid grid = getGrid(operand);
  if (!getTensorType(operand).hasCodes() || grid.zeroPoint != 0 ||
      !grid.eps.getPerTensorStep())
    return false;
  int bits = RescaleOp::getFractionBits(operand);
  return 0 <= bits && bits <= RescaleOp::kMaxFractionBits &&
         grid.eps.getPerTensorStep() == std::ldexp(1.0, -bits);
}

static LogicalResult verifyFixedPoint(RescaleOp op) {
  // rescale_c4
  Value first = op.getMultipliers().front();
  if (!isFixedPointNumber(op.getOffset()) ||
      !llvm::all_of(op.getMultipliers(),
                    [&](Value multiplier) {
                      return isFixedPointNumber(multiplier) &&
                             getGrid(multiplier).eps == getGrid(first).eps;
                    }) ||
      op.getFractionBits(op.getOffset()) > op.getFractionBits(first))
    return op.emitOpError("needs integer multipliers of one eps, from 2^-62 to "
                          "1 and a power of two, and an offset no finer");
  // rescale_c5
  if (!op.getType().hasCodes() ||
      !Interval{op.getShift(), op.getShift()}.isWithinLimit())
    return op.emitOpError("must round a fixed-point sum to codes, with a shift "
                          "that a range could hold");
  return success();
}

constexpr llvm::StringLiteral kUnpairedTermsMessage =
    "needs one multiplier for each of one or more inputs";

ParseResult qtensor::parseTerms(
    OpAsmParser &parser,
    SmallVectorImpl<OpAsmParser::UnresolvedOperand> &inputs,
    SmallVectorImpl<OpAsmParser::UnresolvedOperand> &multipliers) {
  constexpr auto kSquare = OpAsmParser::Delimiter::Square;
  if (parser.parseOperandList(inputs, kSquare) || parser.parseStar() ||
      parser.parseOperandList(multipliers, kSquare))
    return failure();
  if (inputs.size() != multipliers.size())
    return parser.emitError(parser.getNameLoc(), kUnpairedTermsMessage);
  return success();
}

void qtensor::printTerms(OpAsmPrinter &printer, Operation *, ValueRange inputs,
                         ValueRange multipliers) {
  printer << '[' << inputs << "] * [" << multipliers << ']';
}

LogicalResult RescaleOp::verify() {
  // rescale_c2
  if (getInputs().empty() || getNumOperands() % 2 == 0)
    return emitOpError(kUnpairedTermsMessage);
  if (isFixedPoint())
    return verifyFixedPoint(*this);
  // rescale_c3
  if (getOffset().getType().hasHalves() ||
      !llvm::all_of(getMultipliers(), [&](Value multiplier) {
        return getTensorType(multiplier).getElementType() == getSumType();
      }))
    return emitOpError(
        "needs multipliers and an offset of one float type, f32 or f64");
  // rescale_c6
  if (!getType().hasCodes() && !getType().getElementType().isF32())
    return emitOpError("gives f32 or codes, not ")
           << getType().getElementType();
  if (!getType().hasCodes())
    return getShift() == 0 ? success()
                           : emitOpError("cannot shift a float result");
  // rescale_c7: the bounds must be exact in the sum's type, or the clamp would
  // be off.
  int64_t limit = getSumType().isF32() ? 1 << 24 : 2 * Interval::kLimit;
  Interval exact{-limit, limit};
  if (!exact.contains({getShift(), getShift()}) ||
      !exact.contains(getType().getGrid().range.shiftBy(getShift())))
    return emitOpError() << "has a shifted range that " << getSumType()
                         << " cannot hold exactly";
  return success();
}

//===----------------------------------------------------------------------===//
// Canonicalization
//===----------------------------------------------------------------------===//

/// Merges a rescale that only clamps into the rescale that feeds it, which is
/// how a relu6 after a quantizer ends up in that quantizer's bounds.
LogicalResult RescaleOp::canonicalize(RescaleOp op, PatternRewriter &rewriter) {
  auto producer = op.getInputs().front().getDefiningOp<RescaleOp>();
  if (op.getInputs().size() != 1 || !op.getType().hasCodes() || !producer ||
      !producer->hasOneUse() ||
      producer.getType().getSizes() != op.getType().getSizes())
    return failure();
  auto isSplatOf = [&](Value value, int64_t expected) {
    std::optional<NDArray> elements = getConstantElements(value);
    int bits = op.isFixedPoint() ? getFractionBits(value) : 0;
    return elements && elements->getSplatValue() == std::ldexp(expected, bits);
  };
  if (!isSplatOf(op.getMultipliers().front(), 1) ||
      !isSplatOf(op.getOffset(), op.getShift()) ||
      !producer.getType().getGrid().range.contains(
          op.getType().getGrid().range))
    return failure();
  rewriter.replaceOpWithNewOp<RescaleOp>(
      op, op.getType(), producer.getInputs(), producer.getMultipliers(),
      producer.getOffset(), producer.getShift(), producer.getRounding());
  return success();
}
