//===- Average.cpp - A quantizer of a sum over its count ------------------===//

#include "Average.h"

#include "../MonotonicOp.h"

using namespace mlir;
using namespace mlir::qtensor;

static bool isSumOfCodes(Value value) {
  return isSum(value.getDefiningOp()) && getGrid(value) &&
         getGrid(value).eps.getPerTensorStep();
}

/// Walks up from the quantizer, past reshapes and arithmetic with numbers.
bool Average::findDivision() {
  // The operand is scaled by `factor / divisor`, which stay apart so that equal
  // steps cancel exactly.
  double divisor = root.getQuantizer().getScales()[0];
  for (Operation *op = root.getInput().getDefiningOp(); op;
       op = op->getOperand(0).getDefiningOp()) {
    if (isa<DivOp>(op) && isSumOfCodes(op->getOperand(0))) {
      division = cast<DivOp>(op);
      factor *= *getGrid(division.getLhs()).eps.getPerTensorStep();
      factor /= divisor;
      return std::isnormal(static_cast<float>(factor));
    }
    if (isa<ReshapeOp, DropEpsOp>(op))
      continue;
    std::optional<MonotonicOp> link = MonotonicOp::match(op);
    std::optional<double> number =
        link && !link->isLimit() && link->variable == 0
            ? link->constant->getSplatValue()
            : std::nullopt;
    if (!number)
      return false;
    if (isa<AddOp>(op))
      addend += *number * factor / divisor;
    else
      (isa<MulOp>(op) ? factor : divisor) *= *number;
  }
  return false;
}

/// Whether a static average gets the same codes from a rescale, or has no
/// dynamic counterpart that divides.
bool Average::mayBeRescaled(const NDArray &counts) {
  if (auto pool = division.getLhs().getDefiningOp<PoolOp>();
      pool && counts.getSplatValue() &&
      ShapedType::getNumElements(ArrayRef<int64_t>(pool.getType().getShape())
                                     .take_back(pool.getWindow().size())) != 1)
    return true;
  // The average is a fraction. With few bits in it, no error reaches a tie.
  constexpr double kMaxNumerator = 1 << 20, kLeastRange = 256;
  auto range =
      static_cast<double>(root.getQuantizer().getGrid().range.getCount());
  double numerator = std::max(range, kLeastRange) * counts.getMagnitude();
  int exponent = 0;
  bool isPowerOfTwo = std::frexp(factor, &exponent) == 0.5;
  return range > 2 * kMaxStepsInF32 ||
         (isPowerOfTwo && addend == std::trunc(addend) &&
          numerator <= kMaxNumerator * std::min(factor, 1.0));
}

std::optional<Average> Average::match(QuantizeOp root) {
  QuantizerAttr quantizer = root.getQuantizer();
  Average average(root);
  if (quantizer.getAxis() || quantizer.getRounding() != Rounding::NearestEven ||
      !average.findDivision() ||
      average.division.getType().getSizes() !=
          average.division.getLhs().getType().getSizes())
    return std::nullopt;
  std::optional<NDArray> counts =
      getConstantElements(average.division.getRhs());
  if (counts && average.mayBeRescaled(*counts))
    return std::nullopt;
  return average;
}

AffineForm Average::emit(ImplicitLocOpBuilder &builder, TensorMap &tensors) {
  ArrayRef<Axis> axes = division.getType().getAxes();
  auto reals = QTensorType::get(axes, builder.getF32Type(), Grid::none());
  auto emitNumber = [&](double value) -> Value {
    return ConstantOp::create(builder, NDArray::scalar(reals.getRank(), value),
                              reals.getElementType(), Grid::none());
  };
  AffineForm sums = AffineForm::of(tensors.getCodes(division.getLhs()));
  sums.terms.front().multiplier = NDArray::scalar(reals.getRank(), 1);
  Value dividend = tensors.getRescaler(division).emitReals(sums);
  Value steps = DivOp::create(builder, reals, dividend,
                              tensors.getStored(division.getRhs()));
  if (factor != 1)
    steps = MulOp::create(builder, reals, steps, emitNumber(factor));
  if (addend != 0)
    steps = AddOp::create(builder, reals, steps, emitNumber(addend));

  QuantizerAttr quantizer = root.getQuantizer();
  auto unit = QuantizerAttr::get(
      builder.getContext(), quantizer.getFormula(), std::nullopt,
      builder.getDenseF32ArrayAttr(1), quantizer.getZeroPoints(),
      quantizer.getMinCode(), quantizer.getMaxCode(), Rounding::NearestEven);
  Grid grid = quantizer.getGrid();
  Storage storage = Storage::forActivation(builder.getContext(), grid.range);
  Value codes = QuantizeOp::create(
      builder, storage.getType(axes, unit.getGrid()), steps, unit);
  codes =
      builder.createOrFold<ReinterpretOp>(storage.getType(axes, grid), codes);
  return AffineForm::of(builder.createOrFold<ReshapeOp>(
      storage.getType(root.getType().getAxes(), grid), codes));
}
