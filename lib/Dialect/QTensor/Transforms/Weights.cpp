//===- Weights.cpp - The elements of constant operands --------------------===//

#include "Weights.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the integer type that holds the counts of `value`.
static Type getCountType(Value value) {
  return getGrid(value).range.getSignedType(value.getContext());
}

static TypedArray countConstant(ConstantOp op) {
  TypedArray stored = TypedArray::fromAttr(op.getValue());
  Grid grid = getGrid(op);
  if (!grid)
    return stored;
  if (!op.getType().hasCodes())
    return stored.zip(
        grid.eps.getSteps(stored.getRank()), getCountType(op),
        [](double value, double step) { return std::nearbyint(value / step); });
  if (grid.zeroPoint == 0)
    return stored;
  return stored.zip(
      NDArray::scalar(stored.getRank(), static_cast<double>(grid.zeroPoint)),
      getCountType(op), std::minus<>());
}

static std::optional<TypedArray> evaluate(Value value, int &opsLeft);

/// A plain constant joins the eps of a product, but for its sign.
static std::optional<TypedArray> countProduct(MulOp op, int &opsLeft) {
  unsigned larger =
      op.getLhs().getType().getSizes() != op.getType().getSizes() ||
      !getGrid(op.getLhs());
  Value first = op.getOperand(larger), second = op.getOperand(1 - larger);
  if (!getGrid(op) || !getGrid(first) ||
      getTensorType(first).getSizes() != op.getType().getSizes())
    return std::nullopt;
  std::optional<TypedArray> counts = evaluate(first, opsLeft);
  std::optional<TypedArray> factors =
      counts ? evaluate(second, opsLeft) : std::nullopt;
  if (!factors)
    return std::nullopt;
  NDArray times = NDArray::widen(*factors);
  if (!getGrid(second))
    times = times.map([](double c) { return (c > 0) - (c < 0); });
  if (times.getSplatValue() == 1)
    return counts;
  return counts->zip(times, getCountType(op), std::multiplies<>());
}

static std::optional<TypedArray> evaluate(Value value, int &opsLeft) {
  Operation *op = value.getDefiningOp();
  if (--opsLeft < 0 || !op)
    return std::nullopt;
  if (auto constant = dyn_cast<ConstantOp>(op))
    return countConstant(constant);
  if (auto product = dyn_cast<MulOp>(op))
    return countProduct(product, opsLeft);
  // Any other input of a quantizer would first be rounded to f32, op by op.
  if (isa<QuantizeOp>(op))
    return getGrid(value) ? getConstantCounts(value) : std::nullopt;
  if (!isa<DequantizeOp, ReshapeOp, TransposeOp>(op) ||
      static_cast<bool>(getGrid(value)) !=
          static_cast<bool>(getGrid(op->getOperand(0))))
    return std::nullopt;
  std::optional<TypedArray> input = evaluate(op->getOperand(0), opsLeft);
  if (!input)
    return std::nullopt;
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return input->transpose(transpose.getPermutation());
  return input->reshape(getTensorType(value).getShape());
}

std::optional<TypedArray> qtensor::evaluateWeights(Value value) {
  // More than any front end uses, and it keeps repeated squaring cheap.
  int opsLeft = 32;
  return evaluate(value, opsLeft);
}
