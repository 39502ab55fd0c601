//===- InferGrid.cpp - Give one result its grid ---------------------------===//

#include "InferGrid.h"

#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"

#include "mlir/Interfaces/ControlFlowInterfaces.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

/// Gives eps 1 to plain weights that are whole numbers, if the input has an
/// eps. That is how a network holds them once it has been integerized.
static void declareWholeWeights(Operation *op) {
  constexpr double kMaxWeight = 1 << 15;
  for (unsigned side : {1, 0}) {
    Value operand = op->getOperand(side);
    if (getGrid(operand) || !getGrid(op->getOperand(1 - side)))
      continue;
    std::optional<TypedArray> weights = getConstantArray(operand);
    if (!weights || !weights->allOf([](double weight) {
          return std::abs(weight) <= kMaxWeight && weight == std::trunc(weight);
        }))
      continue;
    auto [low, high] = weights->getBounds();
    Value declared =
        OpBuilder(op).clone(*operand.getDefiningOp())->getResult(0);
    setGrid(declared, Grid::get(EpsAttr::getPerTensor(op->getContext(), 1),
                                {std::llrint(low), std::llrint(high)}));
    op->setOperand(side, declared);
  }
}

/// Gives eps 1 to the operands of a join, if their steps differ but are whole.
/// Integers such as `n` and `2 * n` then stay exact.
static void refineWholeSteps(Operation *op) {
  auto getStep = [](OpOperand &use) {
    Grid grid = getGrid(use.get());
    return grid ? grid.eps.getPerTensorStep().value_or(NAN) : 1;
  };
  MutableArrayRef<OpOperand> joined = getCopiedOperands(op);
  if (joined.size() < 2 || applyEpsLaw(op) ||
      llvm::any_of(joined, [&](OpOperand &use) {
        return getStep(use) != std::trunc(getStep(use)) ||
               (!getGrid(use.get()) && !getUnbroadcastArray(use.get()));
      }))
    return;
  for (OpOperand &use : joined) {
    if (getStep(use) == 1 || getTensorType(use.get()).hasCodes())
      continue;
    use.set(
        TensorBuilder(op).create<RoundOp>(Rounding::NearestEven, use.get()));
    inferGrid(use.get().getDefiningOp());
  }
}

/// Returns the least and the greatest code that `op` can give, if its input is
/// a constant or has a grid.
static std::optional<std::pair<double, double>> findReach(QuantizeOp op) {
  QuantizerAttr quantizer = op.getQuantizer();
  if (std::optional<TypedArray> values = getConstantArray(op.getInput()))
    return quantizer.quantize(*values).getBounds();
  Grid grid = getGrid(op.getInput());
  if (!grid)
    return std::nullopt;
  int64_t rank = op.getType().getRank();
  auto [least, greatest] =
      (grid.eps.getSteps(rank) * quantizer.getReciprocals(rank)).getBounds();
  auto low = static_cast<double>(grid.range.low);
  auto high = static_cast<double>(grid.range.high);
  return std::pair(std::min(low * least, low * greatest),
                   std::max(high * least, high * greatest));
}

/// A quantizer with the widest codes only declares an eps, as a `qt.QTensor`
/// does. It keeps those that its input can reach.
static void narrowWidestCodes(QuantizeOp op) {
  constexpr int64_t kMaxCode = QuantizerAttr::kMaxCode;
  QuantizerAttr old = op.getQuantizer();
  if (old.getMinCode() != -kMaxCode || old.getMaxCode() != kMaxCode ||
      old.getGrid().range != Interval{-kMaxCode, kMaxCode})
    return;
  if (std::optional<std::pair<double, double>> reach = findReach(op))
    op.setQuantizerAttr(QuantizerAttr::get(
        op.getContext(), old.getFormula(), old.getAxis(), old.getScales(),
        old.getZeroPoints(),
        std::llrint(std::clamp<double>(reach->first, -kMaxCode, 0)),
        std::llrint(std::clamp<double>(reach->second, 0, kMaxCode)),
        old.getRounding()));
}

void qtensor::inferGrid(Operation *op) {
  if (op->getNumResults() != 1 ||
      !isa<QTensorType>(op->getResult(0).getType()) ||
      getGrid(op->getResult(0)).isInferred)
    return;
  if (op->hasTrait<IsContraction>())
    declareWholeWeights(op);
  // In a loop, a later round may have other grids.
  if (!op->getParentOfType<WhileOp>() && !getEnclosingRepetitiveRegion(op)) {
    refineWholeSteps(op);
    if (auto quantize = dyn_cast<QuantizeOp>(op))
      narrowWidestCodes(quantize);
  }
  setGrid(op->getResult(0), applyEpsLaw(op));
}
