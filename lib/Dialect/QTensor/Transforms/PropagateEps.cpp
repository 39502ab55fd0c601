//===- PropagateEps.cpp - Infer the grid of every tensor ------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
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
  auto law = value.getDefiningOp<EpsLawOpInterface>();
  setGrid(value, law ? law.inferGrid() : Grid::none());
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

static void propagate(Block &block);

/// Returns a grid that holds both `first` and `second`, if there is one.
static Grid widen(Grid first, Grid second) {
  Interval range = first.range.hull(second.range);
  if (!first || !second || !stepsAgree(first.eps, second.eps, range))
    return Grid::none();
  return Grid::get(first.eps, range, first.zeroPoint);
}

/// Widens the grids of the carried tensors until a round stays within them.
static void propagate(WhileOp loop) {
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
    propagate(*loop.getBody());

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
}

static void propagate(Block &block) {
  for (Operation &op : block) {
    if (auto loop = dyn_cast<WhileOp>(op))
      propagate(loop);
    if (isa<ConvOp, ContractOp>(op) && !getGrid(op.getResult(0)).isInferred)
      declareWholeWeights(&op);
    llvm::for_each(op.getResults(), inferGrid);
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
    propagate(function.front());
    refreshSignature(function);
  }
};
} // namespace
