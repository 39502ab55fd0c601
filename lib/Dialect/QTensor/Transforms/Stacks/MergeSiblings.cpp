//===- MergeSiblings.cpp - Merge matmuls of one input ---------------------===//

#include "../Weights.h"

#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_MERGESIBLINGSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// A contraction, an operand that may be its weights, and the first axis that
/// only those and the result have.
struct Sibling {
  ContractOp op;
  unsigned weights;
  int64_t weightAxis;
  int64_t resultAxis;

  Value getInput() const { return op->getOperand(1 - weights); }
  Value getWeights() const { return op->getOperand(weights); }
  /// Returns the number of outputs for each row of the input.
  int64_t getWidth() const;
  static std::optional<Sibling> match(ContractOp op, unsigned weights);
};
} // namespace

std::optional<Sibling> Sibling::match(ContractOp op, unsigned weights) {
  Grid input = getGrid(op->getOperand(1 - weights));
  Grid own = getGrid(op->getOperand(weights));
  // A layer that is half quantized keeps a warning and a reason of its own.
  if (op.getType().hasCodes() || !getGrid(op).isInferred ||
      (own && (!input || !getGrid(op))))
    return std::nullopt;
  DimRule rule = *op.getDimRule();
  for (int64_t axis : llvm::seq(std::ssize(rule.operands[weights]))) {
    const DimRule::OperandAxis &use = rule.operands[weights][axis];
    if (llvm::is_contained(
            llvm::map_range(rule.operands[1 - weights],
                            std::mem_fn(&DimRule::OperandAxis::factors)),
            use.factors))
      continue;
    if (own && llvm::any_of(own.eps.getFactors(), [&](const EpsFactor &factor) {
          return factor.axis.value_or(axis) != axis;
        }))
      return std::nullopt;
    return Sibling{op, weights, axis, *rule.getLoop(use)};
  }
  return std::nullopt;
}

int64_t Sibling::getWidth() const {
  ContractOp contraction = op;
  DimRule rule = *contraction.getDimRule();
  Size width = 1;
  for (auto [index, factor] : llvm::enumerate(rule.factors)) {
    auto isFactor = [&](const DimRule::OperandAxis &axis) {
      return llvm::is_contained(axis.factors, index);
    };
    if (llvm::none_of(rule.operands[1 - weights], isFactor))
      width = width * factor.size;
  }
  return width.getUpperBound();
}

/// Weights join if they differ along their own axis alone, and are stored
/// alike.
static bool canJoin(const Sibling &lhs, const Sibling &rhs) {
  auto describe = [](Sibling sibling) {
    QTensorType type = getTensorType(sibling.getWeights());
    SmallVector<Size> sizes = type.getSizes();
    sizes[sibling.weightAxis] = 1;
    Type storage = type.getGrid()
                       ? type.getGrid().range.getSignedType(type.getContext())
                       : Type();
    return std::tuple(sibling.op.getEquationAttr(), sibling.weights, sizes,
                      storage);
  };
  return describe(lhs) == describe(rhs);
}

static Value emitJoinedWeights(OpBuilder &builder, Location loc,
                               ArrayRef<Sibling> siblings,
                               MutableArrayRef<TypedArray> weights) {
  int64_t axis = siblings.front().weightAxis, rank = weights.front().getRank();
  Grid grid = getGrid(siblings.front().getWeights());
  if (!grid)
    return ConstantOp::create(builder, loc, TypedArray::concat(weights, axis),
                              Grid::none());
  for (TypedArray &counts : weights)
    counts = counts.convert(grid.range.getSignedType(builder.getContext()));
  SmallVector<NDArray, 0> steps;
  for (auto [sibling, own] : llvm::zip_equal(siblings, weights)) {
    Ints shape(rank, 1);
    shape[axis] = own.getShape()[axis];
    steps.push_back(
        getGrid(sibling.getWeights()).eps.getSteps(rank).broadcastTo(shape));
  }
  EpsAttr eps = EpsAttr::fromSteps(builder.getContext(),
                                   NDArray::concat(steps, axis).unbroadcast());
  Value joined =
      TensorBuilder(loc, builder.getBlock(), builder.getInsertionPoint())
          .quantizedConstant(TypedArray::concat(weights, axis), eps);
  setGrid(joined, applyEpsLaw(joined.getDefiningOp()));
  return joined;
}

static void merge(ArrayRef<Sibling> candidates) {
  SmallVector<Sibling> siblings;
  SmallVector<TypedArray, 0> weights;
  SmallVector<Location> locs;
  for (const Sibling &sibling : candidates) {
    if (std::optional<TypedArray> values =
            evaluateWeights(sibling.getWeights())) {
      siblings.push_back(sibling);
      weights.push_back(std::move(*values));
      locs.push_back(sibling.op->getLoc());
    }
  }
  if (siblings.size() < 2)
    return;

  Sibling first = siblings.front();
  OpBuilder builder(first.op);
  Location loc = builder.getFusedLoc(locs);
  std::array<Value, 2> operands;
  operands[first.weights] = emitJoinedWeights(builder, loc, siblings, weights);
  operands[1 - first.weights] = first.getInput();
  Value whole =
      TensorBuilder(loc, first.op->getBlock(), first.op->getIterator())
          .contract(first.op.getEquation(), operands[0], operands[1]);
  if (!whole)
    return;
  setGrid(whole, applyEpsLaw(whole.getDefiningOp()));

  int64_t start = 0;
  for (Sibling sibling : siblings) {
    int64_t count = sibling.op.getType().getShape()[first.resultAxis];
    Value part =
        TensorBuilder(sibling.op).slice(whole, first.resultAxis, start, count);
    sibling.op.replaceAllUsesWith(part);
    start += count;
  }
}

static void mergeSiblings(Block *block, int64_t narrowerThan) {
  llvm::MapVector<Value, SmallVector<SmallVector<Sibling>>> families;
  for (ContractOp op : block->getOps<ContractOp>()) {
    for (unsigned side : {1, 0}) {
      std::optional<Sibling> sibling = Sibling::match(op, side);
      if (!sibling || sibling->getWidth() >= narrowerThan)
        continue;
      auto &groups = families[sibling->getInput()];
      auto *group = llvm::find_if(groups, [&](ArrayRef<Sibling> others) {
        return canJoin(others.front(), *sibling);
      });
      (group == groups.end() ? groups.emplace_back() : *group)
          .push_back(*sibling);
    }
  }
  for (auto &[input, groups] : families)
    for (SmallVector<Sibling> &group : groups) {
      llvm::erase_if(group, [](Sibling own) { return own.op->use_empty(); });
      if (group.size() > 1)
        merge(group);
    }
}

//===----------------------------------------------------------------------===//
// Matmuls in blocks
//===----------------------------------------------------------------------===//

/// Returns the codes, the zero points and the steps.
static OperandRange getWeightParts(ContractBlocksOp op) {
  return op.getOperands().drop_front(2);
}

/// Parts join if each has a row for each output, or if all share them. Nibbles
/// do not join bytes.
static bool canJoin(ContractBlocksOp lhs, ContractBlocksOp rhs) {
  auto hasNibbles = [](ContractBlocksOp op) {
    return getGrid(op.getCodes()).range.getBitWidth() <= 4;
  };
  auto areAlike = [](Value left, Value right) {
    QTensorType first = getTensorType(left), second = getTensorType(right);
    return left.getDefiningOp<ConstantOp>() &&
           right.getDefiningOp<ConstantOp>() &&
           first.getElementType() == second.getElementType() &&
           first.getSize(1) == second.getSize(1) &&
           (first.getSize(0) == 1 ? left == right : second.getSize(0) != 1);
  };
  return lhs.getCodes().getType().getSize(0) != 1 &&
         hasNibbles(lhs) == hasNibbles(rhs) &&
         llvm::equal(getWeightParts(lhs), getWeightParts(rhs), areAlike);
}

static void merge(MutableArrayRef<ContractBlocksOp> siblings) {
  ContractBlocksOp first = siblings.front();
  OpBuilder builder(first);
  Location loc = builder.getFusedLoc(llvm::map_to_vector(
      siblings, [](ContractBlocksOp op) { return op.getLoc(); }));
  SmallVector<Value> parts(getWeightParts(first));
  for (auto [index, part] : llvm::enumerate(parts)) {
    if (getTensorType(part).getSize(0) == 1)
      continue;
    SmallVector<TypedArray, 0> arrays;
    Grid grid = getGrid(part);
    for (ContractBlocksOp op : siblings) {
      Value own = getWeightParts(op)[index];
      arrays.push_back(*getConstantArray(own));
      grid.range = grid.range.hull(getGrid(own).range);
    }
    part = ConstantOp::create(builder, loc, TypedArray::concat(arrays, 0),
                              grid.eps ? grid : Grid::none());
  }
  Value whole =
      TensorBuilder(loc, first->getBlock(), first->getIterator())
          .create<ContractBlocksOp>(first.getInput(), first.getInputSteps(),
                                    parts[0], parts[1], parts[2]);
  if (!whole)
    return;
  setGrid(whole, Grid::none());
  int64_t start = 0;
  for (ContractBlocksOp op : siblings) {
    int64_t count = op.getCodes().getType().getShape().front();
    Value part = TensorBuilder(op).slice(whole, op.getType().getRank() - 1,
                                         start, count);
    part.setType(op.getType());
    op.replaceAllUsesWith(part);
    start += count;
  }
}

/// Such matmuls are mostly bound by memory. One stream of weights keeps that
/// busy, and threads then meet once.
static void mergeSiblingsInBlocks(Block *block) {
  llvm::MapVector<std::pair<Value, Value>,
                  SmallVector<SmallVector<ContractBlocksOp>>>
      families;
  for (ContractBlocksOp op : block->getOps<ContractBlocksOp>()) {
    auto &groups = families[{op.getInput(), op.getInputSteps()}];
    auto *group = llvm::find_if(groups, [&](ArrayRef<ContractBlocksOp> others) {
      return canJoin(others.front(), op);
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(op);
  }
  for (auto &[input, groups] : families)
    for (SmallVector<ContractBlocksOp> &group : groups)
      if (group.size() > 1)
        merge(group);
}

namespace {
struct MergeSiblings final
    : qtensor::impl::MergeSiblingsPassBase<MergeSiblings> {
  using Base::Base;

  void runOnOperation() override {
    auto transform = [&](func::FuncOp function) {
      function.walk([&](Block *block) {
        mergeSiblings(block, narrowerThan);
        mergeSiblingsInBlocks(block);
      });
      eraseDeadOps(function);
      return success();
    };
    if (failed(transformFunctions(getOperation(), Precondition::EpsInferred,
                                  transform)))
      signalPassFailure();
  }
};
} // namespace
