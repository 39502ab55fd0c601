//===- CarriedGrids.cpp - Grids that pass through regions -----------------===//

#include "CarriedGrids.h"

#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"

#include "mlir/Interfaces/ControlFlowInterfaces.h"

using namespace mlir;
using namespace mlir::qtensor;

static bool isOpenTensor(Value value) {
  return isa<QTensorType>(value.getType()) && !getGrid(value).isInferred;
}

void CarriedGrids::connect(MutableArrayRef<OpOperand> sources,
                           ValueRange targets) {
  for (auto [source, target] : llvm::zip_equal(sources, targets)) {
    if (!isOpenTensor(target))
      continue;
    Carried merged{{target}, {&source}};
    llvm::erase_if(carried, [&](const Carried &other) {
      if (!llvm::is_contained(other.targets, target) &&
          !llvm::is_contained(other.sources, &source))
        return false;
      merged.targets.insert(merged.targets.begin(), other.targets.begin(),
                            other.targets.end());
      merged.sources.insert(merged.sources.begin(), other.sources.begin(),
                            other.sources.end());
      return true;
    });
    carried.push_back(std::move(merged));
  }
}

static MutableArrayRef<OpOperand> getUses(OperandRange operands) {
  return {operands.getBase(), operands.size()};
}

CarriedGrids::CarriedGrids(Operation *op) : op(op) {
  if (auto loop = dyn_cast<WhileOp>(op)) {
    MutableArrayRef<OpOperand> next = getUses(loop.getYield().getNext());
    connect(getUses(loop.getInitial()), loop.getBody()->getArguments());
    connect(next, loop.getBody()->getArguments());
    connect(next, loop.getResults());
    return;
  }
  auto branch = cast<RegionBranchOpInterface>(op);
  SmallVector<RegionSuccessor> successors;
  branch.getSuccessorRegions(RegionBranchPoint::parent(), successors);
  for (RegionSuccessor &successor : successors)
    connect(getUses(branch.getEntrySuccessorOperands(successor)),
            successor.getSuccessorInputs());
  for (Region &region : op->getRegions()) {
    successors.clear();
    if (!region.empty())
      branch.getSuccessorRegions(region, successors);
    for (Block &block : region)
      if (auto exit = dyn_cast_if_present<RegionBranchTerminatorOpInterface>(
              block.empty() ? nullptr : &block.back()))
        for (RegionSuccessor &successor : successors)
          connect(getUses(exit.getSuccessorOperands(successor)),
                  successor.getSuccessorInputs());
  }
}

/// Returns a grid that holds both `first` and `second`, if there is one.
static Grid widen(Grid first, Grid second) {
  Interval range = first.range.hull(second.range);
  if (!first || !second || !stepsAgree(first.eps, second.eps, range))
    return Grid::none();
  return Grid::get(first.eps, range, first.zeroPoint);
}

/// Leaves out the sources that have not been inferred yet.
Grid CarriedGrids::Carried::joinSources() const {
  Grid joined;
  bool hasZeros = false;
  for (OpOperand *source : sources) {
    Value value = source->get();
    if (!isQTensorOp(source->getOwner()))
      value = value.getDefiningOp<CastOp>().getInput();
    Grid next = getGrid(value);
    if (!next && isZeros(value))
      hasZeros = true;
    else if (next.isInferred)
      joined = joined.isInferred ? widen(joined, next) : next;
  }
  // Zeros lie on every grid.
  if (joined && hasZeros)
    joined.range = joined.range.hull({});
  return joined ? joined : Grid::none();
}

void CarriedGrids::Carried::apply() const {
  for (Value target : targets)
    setGrid(target, grid);
  for (OpOperand *source : sources)
    if (!isQTensorOp(source->getOwner()))
      setGrid(source->get(), grid);
}

void CarriedGrids::settleArguments(function_ref<void(Region &)> tryRegion) {
  auto enters = [](const Carried &tensor, Region &region) {
    return llvm::any_of(tensor.targets, [&](Value target) {
      return target.getParentRegion() == &region;
    });
  };
  if (llvm::none_of(carried, [](const Carried &tensor) {
        return llvm::any_of(tensor.targets, llvm::IsaPred<BlockArgument>);
      }))
    return;

  SmallVector<Value> open;
  op->walk([&](Block *block) {
    llvm::append_range(open, block->getArguments());
    for (Operation &nested : *block)
      llvm::append_range(open, nested.getResults());
  });
  llvm::erase_if(open, std::not_fn(isOpenTensor));

  // A range that still grows after this many rounds is taken to have no bound.
  constexpr int kMaxWidenings = 2;
  for (int round = 0, numChanged = 1; numChanged != 0; ++round) {
    for (Region &region : op->getRegions()) {
      for (Carried &tensor : carried) {
        if (!enters(tensor, region))
          continue;
        tensor.grid =
            tensor.grid.isInferred ? tensor.grid : tensor.joinSources();
        tensor.apply();
      }
      tryRegion(region);
    }
    numChanged = 0;
    for (Carried &tensor : carried) {
      // A tensor that starts as zeros gets the grid that the first round gives.
      Grid wider = round == 0 ? tensor.joinSources()
                              : widen(tensor.grid, tensor.joinSources());
      if (wider == tensor.grid)
        continue;
      tensor.grid = round < kMaxWidenings ? wider : Grid::none();
      ++numChanged;
    }
    for (Value value : open)
      setGrid(value, Grid());
  }
  for (const Carried &tensor : carried)
    tensor.apply();
}

void CarriedGrids::settleResults() {
  for (Carried &tensor : carried) {
    if (tensor.grid.isInferred)
      continue;
    tensor.grid = tensor.joinSources();
    tensor.apply();
  }
}
