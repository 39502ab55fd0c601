//===- RunTimeSteps.cpp - The laws of an eps chosen at run time -----------===//

#include "RunTimeSteps.h"

#include "../Integerize/TensorMap.h"
#include "../Pointwise.h"
#include "../Views.h"
#include "../Weights.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Whether `part` is smaller than `whole`, and broadcasts over it.
static bool isBroadcast(Value part, Value whole) {
  SmallVector<Size> own = getTensorType(part).getSizes(),
                    all = getTensorType(whole).getSizes();
  return own != all && llvm::equal(own, all, [](Size size, Size other) {
           return size == 1 || size == other;
         });
}

static bool hasUnitSteps(Value value) {
  return getGrid(value) && getGrid(value).eps.getPerTensorStep() == 1;
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

namespace {
struct Scaled {
  Value counts;
  Value step;
  bool isPositive;

  static std::optional<Scaled> match(Value value);
};
} // namespace

/// Whether the last few ops that compute `step` show that.
static bool isKnownNonNegative(Value step, int depth = 8) {
  if (std::optional<NDArray> known = getUnbroadcastElements(step))
    return known->getBounds().first >= 0;
  Operation *op = step.getDefiningOp();
  if (auto clamp = dyn_cast_if_present<ClampOp>(op))
    return clamp.getBounds().first >= 0;
  return depth != 0 &&
         isa_and_present<AddOp, MulOp, DivOp, MaximumOp, ReduceOp, ReshapeOp,
                         BroadcastOp, DropEpsOp>(op) &&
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
    if (hasUnitSteps(counts) && getGrid(counts).range.getCount() > 2 &&
        isBroadcast(step, counts) && !getUnbroadcastElements(step))
      return Scaled{counts, step, isKnownNonNegative(step)};
  }
  return std::nullopt;
}

/// Whether `op` gives `c` times as much for operands that are, if `c` is
/// positive or else for any. That is for each of a product's operands by
/// itself.
static bool isHomogeneous(Operation *op, bool isPositive) {
  if (auto clamp = dyn_cast<ClampOp>(op)) {
    auto [min, max] = clamp.getBounds();
    return isPositive && (min == 0 || std::isinf(min)) &&
           (max == 0 || std::isinf(max));
  }
  bool copies = !getCopiedOperands(op).empty();
  if (copies && isa<MaximumOp, MinimumOp, PoolOp, ReduceOp>(op))
    return isPositive;
  return copies ||
         isa<AddOp, MulOp, DivOp, ConvOp, ContractOp, PoolOp, ReduceOp>(op);
}

/// Returns the operands whose eps passes on to the result.
static MutableArrayRef<OpOperand> getMeasuredOperands(Operation *op) {
  if (MutableArrayRef<OpOperand> copied = getCopiedOperands(op);
      !copied.empty())
    return copied;
  return op->getOpOperands().drop_back(isa<DivOp>(op));
}

bool qtensor::moveStepsPast(Operation *op,
                            function_ref<void(Operation *)> infer) {
  if (op->getNumResults() != 1 || getGrid(op->getResult(0)))
    return false;
  bool multiplies = isa<MulOp, ConvOp, ContractOp>(op), isPositive = true;
  SmallVector<Value> operands(op->getOperands());
  SmallVector<std::pair<OpOperand *, Value>> steps;
  for (OpOperand &use : getMeasuredOperands(op)) {
    std::optional<Scaled> scaled = Scaled::match(use.get());
    // Not even zeros can join: they would become NaN where the step is not
    // finite.
    if (!scaled && multiplies)
      continue;
    if (!scaled || (!multiplies && !steps.empty() &&
                    !isSameTensor(steps.front().second, scaled->step)))
      return false;
    operands[use.getOperandNumber()] = scaled->counts;
    isPositive &= scaled->isPositive;
    if (multiplies || steps.empty())
      steps.emplace_back(&use, scaled->step);
  }
  if (steps.empty() || !isHomogeneous(op, isPositive))
    return false;

  // What is left unused if the law fails is dropped with other dead code.
  OpBuilder builder(op);
  Operation *first = builder.clone(*op);
  first->setOperands(operands);
  Value counts = first->getResult(0);
  counts.setType(getTensorType(counts).withGrid(Grid()));
  infer(first);
  TensorBuilder b(op);
  Value step;
  for (auto [use, own] : steps) {
    Value moved = getGrid(counts) ? followOperand(b, *use, own) : Value();
    step = moved && step ? b.mul(step, moved) : moved;
    if (!step)
      break;
  }
  Value result =
      step ? ScaleOp::create(builder, op->getLoc(), op->getResult(0).getType(),
                             counts, step, !isPositive)
           : Value();
  for (Operation *added = first->getNextNode(); added != op;
       added = added->getNextNode())
    infer(added);
  if (result)
    op->getResult(0).replaceAllUsesWith(result);
  else
    first->erase();
  return result != nullptr;
}

//===----------------------------------------------------------------------===//
// Zero points
//===----------------------------------------------------------------------===//

/// sum((q + c) * w) is sum(q * w) + c * sum(w), if `c` is the same for all
/// terms.
LogicalResult qtensor::splitZeroPoint(ContractOp op,
                                      PatternRewriter &rewriter) {
  SmallVector<OpOperand *> chain{&op.getLhsMutable()};
  while (isa_and_present<ReshapeOp, TransposeOp, SliceOp>(
      chain.front()->get().getDefiningOp()))
    chain.insert(chain.begin(),
                 &chain.front()->get().getDefiningOp()->getOpOperand(0));
  auto sum = chain.front()->get().getDefiningOp<AddOp>();
  if (!sum || !getGrid(op) || !llvm::all_of(sum.getOperands(), hasUnitSteps) ||
      !isBroadcast(sum.getRhs(), sum.getLhs()) ||
      getGrid(sum.getLhs()).range.getCount() > UINT8_MAX + 1)
    return failure();
  std::optional<NDArray> weights = evaluateWeights(op.getRhs());
  if (!weights)
    return failure();

  // The new ops are staged apart, since the zero point may turn out not to
  // follow.
  Region detached(op);
  Block &staged = detached.emplaceBlock();
  TensorBuilder b(op.getLoc(), &staged);
  Value shift = sum.getRhs();
  for (OpOperand *use : chain)
    shift = shift ? followOperand(b, *use, shift) : shift;
  if (!shift)
    return failure();
  auto builder = OpBuilder::atBlockEnd(&staged);
  Value products = sum.getLhs();
  for (OpOperand *use : chain) {
    Operation *user = use->getOwner();
    SmallVector<Value> operands(user->getOperands());
    operands.front() = products;
    products = cloneOnto(builder, user, operands,
                         getTensorType(user->getResult(0)).getAxes());
  }
  Value totals = b.quantizedConstant(
      op.getDimRule()->sumOverReductions(
          1, countSteps(*weights, getGrid(op.getRhs()).eps)),
      getGrid(op).eps);
  Value correction = b.mul(shift, totals);
  for (Operation &added : staged)
    added.getResult(0).setType(
        getTensorType(added.getResult(0))
            .withGrid(cast<EpsLawOpInterface>(added).inferGrid()));
  if (!getGrid(products) || !getGrid(correction))
    return failure();
  for (Operation &added : llvm::make_early_inc_range(staged)) {
    added.remove();
    rewriter.insert(&added);
  }
  rewriter.replaceOpWithNewOp<AddOp>(op, op.getType(), products, correction);
  return success();
}
