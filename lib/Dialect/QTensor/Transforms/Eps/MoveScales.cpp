//===- MoveScales.cpp - The laws of an eps chosen at run time -------------===//

#include "../Views.h"
#include "InferGrid.h"
#include "qtensor/Dialect/QTensor/Transforms/FloatReasons.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_MOVESCALESPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {
struct Scaled {
  Value counts;
  Value step;
  bool isPositive;

  static std::optional<Scaled> match(Value value);
};
} // namespace

/// Whether the last few ops that compute `step` show that it is not negative.
static bool isKnownNonNegative(Value step, int depth = 8) {
  if (std::optional<TypedArray> known = getUnbroadcastArray(step))
    return known->getBounds().first >= 0;
  Operation *op = step.getDefiningOp();
  if (auto clamp = dyn_cast_if_present<ClampOp>(op))
    return clamp.getBounds().first >= 0;
  return depth != 0 &&
         (joinsRescale(op) ||
          isa_and_present<MaximumOp, ReduceOp, ReshapeOp, BroadcastOp>(op)) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return isKnownNonNegative(operand, depth - 1);
         });
}

std::optional<Scaled> Scaled::match(Value value) {
  if (auto scale = value.getDefiningOp<ScaleOp>();
      scale && getGrid(scale.getCounts()) &&
      scale.getCounts().getType().getSizes() == scale.getType().getSizes())
    return Scaled{scale.getCounts(), scale.getStep(), !scale.getAnySign()};

  // A model spells its own dequantizer as a product. Flags are no codes.
  auto product = value.getDefiningOp<MulOp>();
  if (!product || getGrid(product))
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    Value counts = product.getOperand(side),
          step = product.getOperand(1 - side);
    if (getGrid(counts).hasUnitSteps() &&
        getGrid(counts).range.getCount() > 2 && isBroadcast(step, counts) &&
        !getUnbroadcastArray(step))
      return Scaled{counts, step, isKnownNonNegative(step)};
  }
  return std::nullopt;
}

/// If the law of `op` keeps the run-time steps of its operands, replaces it
/// with a `scale` of the same op on their counts.
static void moveStepsPast(AlgebraOpInterface op) {
  if (getGrid(op->getResult(0)))
    return;
  Homogeneity homogeneity = op.getHomogeneity();
  bool isPositive = true;
  SmallVector<Value> operands(op->getOperands());
  SmallVector<std::pair<OpOperand *, Value>> steps;
  for (OpOperand &use : homogeneity.operands) {
    std::optional<Scaled> scaled = Scaled::match(use.get());
    if (!scaled && homogeneity.isPerOperand)
      continue;
    // Not even zeros can join: they would become NaN where the step is not
    // finite.
    bool isNew = homogeneity.isPerOperand || steps.empty();
    if (!scaled ||
        (!isNew && !isSameTensor(steps.front().second, scaled->step)))
      return;
    operands[use.getOperandNumber()] = scaled->counts;
    isPositive &= scaled->isPositive;
    if (isNew)
      steps.emplace_back(&use, scaled->step);
  }
  if (steps.empty() || (homogeneity.needsPositiveFactor && !isPositive))
    return;

  // What is left unused if the law fails is dropped with other dead code.
  OpBuilder builder(op);
  Operation *first = builder.clone(*op);
  first->setOperands(operands);
  Value counts = first->getResult(0);
  setGrid(counts, Grid());
  inferGrid(first);
  TensorBuilder b(op);
  Value step;
  for (auto [use, factor] : steps) {
    Value moved = getGrid(counts) ? followOperand(b, *use, factor) : Value();
    step = moved && step ? b.mul(step, moved) : moved;
    if (!step)
      break;
  }
  for (Operation *added = first->getNextNode(); added != op;
       added = added->getNextNode())
    inferGrid(added);
  if (!step)
    return first->erase();
  op->replaceAllUsesWith(ScaleOp::create(builder, op->getLoc(),
                                         op->getResult(0).getType(), counts,
                                         step, !isPositive));
  op->erase();
}

/// Returns `step`, of operand number `side`, as a tensor that broadcasts over
/// the other operand. That is null if it varies along an axis which that lacks.
static Value alignWithOther(TensorBuilder &b, ContractOp op, unsigned side,
                            Value step) {
  auto [own, other, result] = op.getLetters();
  if (side == 1)
    std::swap(own, other);
  SmallVector<Size> sizes(other.size(), 1);
  for (auto [letter, size] :
       llvm::zip_equal(own, getTensorType(step).getSizes())) {
    if (other.contains(letter))
      sizes[other.find(letter)] = size;
    else if (size != 1)
      return {};
  }
  Ints order = llvm::to_vector(llvm::seq(std::ssize(own)));
  std::ranges::stable_sort(order, {},
                           [&](int64_t axis) { return other.find(own[axis]); });
  return b.reshape(b.transpose(step, order), sizes);
}

/// Has a float product of two activations read the counts of one, so that those
/// can stay codes until they are in registers.
static void moveStepOutOfFloats(ContractOp op) {
  if (getGrid(op) || findWeights(op))
    return;
  for (unsigned side : {1, 0}) {
    Value operand = op->getOperand(side);
    if (auto plain = operand.getDefiningOp<DropEpsOp>())
      operand = plain.getInput();
    std::optional<Scaled> scaled = Scaled::match(operand);
    if (!scaled || Scaled::match(op->getOperand(1 - side)) ||
        getGrid(op->getOperand(1 - side)))
      continue;
    Operation *before = op->getPrevNode();
    TensorBuilder b(op);
    std::array operands{op->getOperand(0), op->getOperand(1)};
    operands[side] = scaled->counts;
    Value after = followOperand(b, op->getOpOperand(side), scaled->step);
    if (!after)
      operands[1 - side] =
          b.mul(operands[1 - side], alignWithOther(b, op, side, scaled->step));
    Value result = b.contract(op.getEquation(), operands[0], operands[1]);
    result = after ? b.mul(result, after) : result;
    for (Operation *added = before ? before->getNextNode()
                                   : &op->getBlock()->front();
         added != op; added = added->getNextNode())
      inferGrid(added);
    if (!result)
      continue;
    result.setType(op.getType());
    op.replaceAllUsesWith(result);
    return op.erase();
  }
}

namespace {
struct MoveScales final : qtensor::impl::MoveScalesPassBase<MoveScales> {
  void runOnOperation() override {
    auto transform = [](func::FuncOp function) {
      function.walk(moveStepsPast);
      function.walk(moveStepOutOfFloats);
      return success();
    };
    if (failed(transformFunctions(getOperation(), Precondition::EpsInferred,
                                  transform)))
      signalPassFailure();
  }
};
} // namespace
