//===- PropagateEps.cpp - Infer the grid of every tensor ------------------===//

#include "../DeclaredGrids.h"
#include "ExactIntegers.h"
#include "RunTimeSteps.h"
#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include <cmath>

namespace mlir::qtensor {
#define GEN_PASS_DEF_PROPAGATEEPSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static void setGrid(Value value, Grid grid) {
  value.setType(getTensorType(value).withGrid(grid));
}

static void inferGrid(Value value) {
  if (getGrid(value).isInferred)
    return;
  Operation *op = value.getDefiningOp();
  setGrid(value, op ? applyEpsLaw(op) : Grid::none());
}

/// Gives eps 1 to plain weights that are whole numbers, if the input has an
/// eps. That is how a network holds them once it has been integerized.
static void declareWholeWeights(Operation *op) {
  constexpr double kMaxWeight = 1 << 15;
  for (unsigned side : {1, 0}) {
    Value operand = op->getOperand(side);
    if (getGrid(operand) || !getGrid(op->getOperand(1 - side)))
      continue;
    std::optional<NDArray> weights = getConstantElements(operand);
    if (!weights || !llvm::all_of(weights->getValues(), [](double weight) {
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
  if (joined.size() < 2 || cast<EpsLawOpInterface>(op).inferGrid() ||
      llvm::any_of(joined, [&](OpOperand &use) {
        return getStep(use) != std::trunc(getStep(use)) ||
               (!getGrid(use.get()) && !getUnbroadcastElements(use.get()));
      }))
    return;
  for (OpOperand &use : joined) {
    if (getStep(use) == 1 || getTensorType(use.get()).hasCodes())
      continue;
    use.set(
        TensorBuilder(op).create<RoundOp>(Rounding::NearestEven, use.get()));
    inferGrid(use.get());
  }
}

/// Returns the least and the greatest code that `op` can give, if its input is
/// a constant or has a grid.
static std::optional<std::pair<double, double>> findReach(QuantizeOp op) {
  QuantizerAttr quantizer = op.getQuantizer();
  if (std::optional<NDArray> values = getConstantElements(op.getInput()))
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

/// Without `integers` this is a trial, which changes nothing but types.
static void propagate(Block &block, ExactIntegers *integers);

/// Returns a grid that holds both `first` and `second`, if there is one.
static Grid widen(Grid first, Grid second) {
  Interval range = first.range.hull(second.range);
  if (!first || !second || !stepsAgree(first.eps, second.eps, range))
    return Grid::none();
  return Grid::get(first.eps, range, first.zeroPoint);
}

/// Widens the grids of the carried tensors until a round stays within them.
static void propagate(WhileOp loop, ExactIntegers *integers) {
  // A range that still grows after this many rounds is taken to have no bound.
  constexpr int kMaxWidenings = 2;
  SmallVector<Value> open;
  loop.getBody()->walk([&](Block *block) {
    llvm::append_range(open, block->getArguments());
    for (Operation &op : *block)
      llvm::append_range(open, op.getResults());
  });
  llvm::erase_if(open, [](Value value) { return getGrid(value).isInferred; });

  SmallVector<Grid> grids = llvm::map_to_vector(loop.getInitial(), getGrid);
  for (int round = 0;; ++round) {
    for (Value value : open)
      setGrid(value, Grid());
    for (auto [argument, grid] :
         llvm::zip_equal(loop.getBody()->getArguments(), grids)) {
      if (!getGrid(argument).isInferred)
        setGrid(argument, grid);
    }
    propagate(*loop.getBody(), /*integers=*/nullptr);

    SmallVector<Grid> before = grids;
    for (auto [grid, first, next] :
         llvm::zip_equal(grids, loop.getInitial(), loop.getYield().getNext())) {
      // Zeros lie on the grid that the first round gives.
      if (round == 0 && !grid && isZeros(first))
        grid = Grid::get(getGrid(next).eps, {}, getGrid(next).zeroPoint);
      Grid wider = widen(grid, getGrid(next));
      grid = wider == grid || round < kMaxWidenings ? wider : Grid::none();
    }
    if (grids == before)
      break;
  }
  for (auto [result, argument] :
       llvm::zip_equal(loop.getResults(), loop.getBody()->getArguments()))
    result.setType(argument.getType());
  if (!integers)
    return;

  integers->enterLoop(loop);
  for (Value value : open)
    if (!llvm::is_contained(loop.getBody()->getArguments(), value))
      setGrid(value, Grid());
  propagate(*loop.getBody(), integers);
  integers->leaveLoop(loop);
}

static void infer(Operation *op) {
  if (op->getNumResults() == 1 && !getGrid(op->getResult(0)).isInferred) {
    if (isa<ConvOp, ContractOp>(op))
      declareWholeWeights(op);
    // In a loop, a later round may have other grids.
    if (!op->getParentOfType<WhileOp>()) {
      refineWholeSteps(op);
      if (auto quantize = dyn_cast<QuantizeOp>(op))
        narrowWidestCodes(quantize);
    }
  }
  llvm::for_each(op->getResults(), inferGrid);
}

static void propagate(Block &block, ExactIntegers *integers) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (auto loop = dyn_cast<WhileOp>(op)) {
      propagate(loop, integers);
      continue;
    }
    infer(&op);
    // A loop's grids are still to be widened.
    if ((integers && integers->visit(&op)) ||
        (!isa<WhileOp>(block.getParentOp()) && moveStepsPast(&op, infer)))
      op.erase();
  }
}

namespace {
struct PropagateEps final : qtensor::impl::PropagateEpsPassBase<PropagateEps> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!hasQTensors(function))
      return;
    if (failed(verifyLabelsLowered(function)))
      return signalPassFailure();
    llvm::for_each(function.getArguments(), inferGrid);
    ExactIntegers integers;
    propagate(function.front(), &integers);
    refreshSignature(function);
    if (integers.hasFailed())
      signalPassFailure();
  }
};
} // namespace
