//===- Curve.cpp - A pointwise function of one tensor ---------------------===//

#include "Curve.h"

#include "../MonotonicOp.h"
#include "Spline.h"

using namespace mlir;
using namespace mlir::qtensor;

static bool isNumber(Value value) { return getSplatValue(value).has_value(); }

static bool isAffineOrClamp(Operation *op) {
  if (isa<MulOp>(op))
    return llvm::any_of(op->getOperands(), isNumber);
  return isa<DivOp>(op) ? isNumber(op->getOperand(1)) : joinsRescale(op);
}

/// Whether a search among samples could miss what `op` does.
static bool hasNarrowFeatures(Operation *op) {
  auto compare = dyn_cast<CompareOp>(op);
  return isa<RoundOp>(op) ||
         (compare && (compare.getRelation() == Relation::Equal ||
                      compare.getRelation() == Relation::NotEqual));
}

std::optional<Curve> Curve::match(Operation *root, const TensorMap &tensors) {
  constexpr size_t kMaxOps = 64;
  if (!isPointwise(root) || isAffineOrClamp(root) ||
      hasAnyTrait<IsDiscontinuous>(root))
    return std::nullopt;
  auto comesBefore = [](Value lhs, Value rhs) {
    Operation *left = lhs.getDefiningOp(), *right = rhs.getDefiningOp();
    return right && (!left || (left->getBlock() == right->getBlock() &&
                               left->isBeforeInBlock(right)));
  };
  // Going back op by op, `needed` is what the ops so far read. The source is
  // the last single tensor that comes before all that is not affine.
  std::optional<Curve> found;
  SmallVector<Operation *> ops;
  SetVector<Value> needed;
  bool hasBend = false;
  for (Operation *op = root;
       isPointwise(op) && !hasNarrowFeatures(op) && ops.size() < kMaxOps &&
       op->getBlock() == root->getBlock();
       op = llvm::max_element(needed, comesBefore)->getDefiningOp()) {
    ops.insert(ops.begin(), op);
    hasBend |= !isAffineOrClamp(op);
    needed.remove(op->getResult(0));
    needed.insert_range(
        llvm::make_filter_range(op->getOperands(), std::not_fn(isNumber)));
    if (needed.empty())
      break;
    Value first = needed.front();
    // The importer drops the eps in front of a function, but a table needs it.
    bool startsTable =
        isa<DropEpsOp>(op) && FunctionEmitter::suitsTable(getGrid(first));
    if (needed.size() == 1 && (hasBend || startsTable) &&
        tensors.hasForm(first) &&
        getTensorType(first).getSizes() ==
            getTensorType(root->getResult(0)).getSizes()) {
      found.emplace();
      found->source = first;
      found->ops = ops;
      hasBend = false;
    }
  }
  return found;
}

NDArray Curve::evaluate(const NDArray &inputs) const {
  DenseMap<Value, NDArray> known{{source, inputs}};
  for (Operation *op : ops) {
    NDArray result = evaluatePointwise(
        op, llvm::map_to_vector<0>(op->getOperands(), [&](Value operand) {
          return isNumber(operand) ? NDArray::scalar(1, *getSplatValue(operand))
                                   : known.at(operand);
        }));
    known[op->getResult(0)] = std::move(result);
  }
  return known.at(ops.back()->getResult(0)).broadcastTo(inputs.getShape());
}

/// Returns the reduction in `x - max(x)`, or null. No range shows that this is
/// at most 0, and that some element along the reduced axes is 0.
static ReduceOp matchLessMaximum(Value value) {
  auto sum = value.getDefiningOp<AddOp>();
  auto negated = sum ? sum.getRhs().getDefiningOp<MulOp>() : nullptr;
  auto most = negated ? negated.getLhs().getDefiningOp<ReduceOp>() : nullptr;
  return most && getSplatValue(negated.getRhs()) == -1 &&
                 most.getKind() == PoolKind::Max &&
                 most.getInput() == sum.getLhs()
             ? most
             : nullptr;
}

/// Whether `value` is `sum(exp(x - max(x)))`, which is at least 1.
static bool isSoftmaxTotal(Value value) {
  auto total = value.getDefiningOp<ReduceOp>();
  auto powers = total ? total.getInput().getDefiningOp<ApplyOp>() : nullptr;
  ReduceOp most = powers ? matchLessMaximum(powers.getInput()) : nullptr;
  return most && powers.getFunction() == Function::Exp && isSum(total) &&
         total.getType().getSizes() == most.getType().getSizes();
}

MaybeForm Curve::emit(ImplicitLocOpBuilder &builder, TensorMap &tensors) const {
  AffineForm input = *tensors.getForm(source);
  if (matchLessMaximum(source))
    input = input.clamp(-HUGE_VAL, 0);
  else if (isSoftmaxTotal(source))
    input = input.clamp(1, HUGE_VAL);
  auto function = [&](const NDArray &inputs) { return evaluate(inputs); };
  FunctionEmitter emitter(builder, getTensorType(source).getAxes());
  if (Grid grid = getGrid(source); FunctionEmitter::suitsTable(grid))
    return emitter.emitTable(function, tensors.getCodes(source));
  return emitter.emitSpline(function, input);
}
