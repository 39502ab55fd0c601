//===- HoistSlices.cpp - Compute only the part that is read ---------------===//

#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_HOISTSLICESPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// An axis of one of an op's operands.
struct OperandAxis {
  OpOperand *operand;
  int64_t axis;
};
} // namespace

/// Whether an attribute of `op` depends on the positions along `axis`.
static bool hasAttributeAlong(Operation *op, int64_t axis) {
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return quantize.getQuantizer().getAxis() == axis;
  return isa<ConvOp>(op) && axis != 0;
}

/// Returns the axes to slice, so that `op` gives that slice of `axis` of its
/// result. There are none if its positions do not each come from one there.
static SmallVector<OperandAxis, 2> findSourceAxes(Operation *op, int64_t axis) {
  using Access = DimRule::OperandAxis::Access;
  auto ruled = dyn_cast_if_present<DimRuleOpInterface>(op);
  if (!ruled || isa<SliceOp, CastOp>(op) || hasAttributeAlong(op, axis))
    return {};
  DimRule rule = *ruled.getDimRule();
  const DimRule::Factors &factors = rule.result[axis];
  if (factors.size() != 1)
    return {};
  SmallVector<OperandAxis, 2> sources;
  for (auto [operand, axes] : llvm::zip(op->getOpOperands(), rule.operands)) {
    for (auto [index, own] : llvm::enumerate(axes)) {
      if (own.access == Access::Broadcast ||
          !llvm::is_contained(own.factors, factors.front()))
        continue;
      if (own.access != Access::Direct || own.factors != factors)
        return {};
      sources.push_back({&operand, static_cast<int64_t>(index)});
    }
  }
  return sources;
}

/// Whether a slice that passes `op` would stop between a contraction or a pool
/// and its epilogue. All of the sums would then go through memory.
static bool wouldCutEpilogue(Operation *op, int64_t axis, int depth = 0) {
  // Looking no further keeps the time linear.
  constexpr int kMaxDepth = 32;
  SmallVector<OperandAxis, 2> sources = findSourceAxes(op, axis);
  if (hasAnyTrait<IsContraction, IsPooling>(op))
    return sources.empty();
  return depth < kMaxDepth && !op->hasTrait<IsView>() &&
         llvm::any_of(
             sources,
             [&](OperandAxis source) {
               Operation *producer = source.operand->get().getDefiningOp();
               return producer && producer->hasOneUse() &&
                      wouldCutEpilogue(producer, source.axis, depth + 1);
             });
}

/// Returns one of the users of `op`, if all take the same small slice of it.
static SliceOp findOnlySlice(Operation *op) {
  auto slice = op->use_empty() ? nullptr : dyn_cast<SliceOp>(*op->user_begin());
  if (!slice)
    return nullptr;
  Size size = slice.getInput().getType().getSize(slice.getAxis());
  // Steps that vary along a static axis could not follow a run-time start.
  if (2 * slice.getCount().getUpperBound() > size.getUpperBound() ||
      (size.isStatic() && !slice.isStatic()))
    return nullptr;
  // A slice may declare a wider range, and some ops clamp to their own.
  if (getGrid(slice).range != getGrid(slice.getInput()).range)
    return nullptr;
  auto isSame = [&](Operation *user) {
    auto other = dyn_cast<SliceOp>(user);
    return other && other.getProperties() == slice.getProperties() &&
           other.getType() == slice.getType();
  };
  return llvm::all_of(op->getUsers(), isSame) ? slice : nullptr;
}

/// Has `op` compute only the slice that is read of it. Returns false if it
/// cannot.
static bool shrinkToSlice(Operation *op) {
  SliceOp slice = findOnlySlice(op);
  if (!slice)
    return false;
  SmallVector<OperandAxis, 2> sources = findSourceAxes(op, slice.getAxis());
  if (sources.empty() || wouldCutEpilogue(op, slice.getAxis()))
    return false;
  auto countMinimums = [&] {
    return cast<DimRuleOpInterface>(op).getDimRule()->minimums.size();
  };
  size_t numMinimums = countMinimums();
  Type whole = op->getResult(0).getType();
  SmallVector<Value> wholes(op->getOperands());
  TensorBuilder builder(op);
  for (auto [operand, axis] : sources) {
    Value part = builder.slice(operand->get(), axis, slice.getStart(),
                               slice.getCount(), slice.getStep());
    // Weights have to stay constants.
    SmallVector<Value> folded;
    (void)OpBuilder(op).tryFold(part.getDefiningOp(), folded);
    operand->set(folded.empty() ? part : folded.front());
  }
  op->getResult(0).setType(slice.getType());
  // A smaller gather may no longer take an empty axis.
  if (countMinimums() > numMinimums) {
    op->setOperands(wholes);
    op->getResult(0).setType(whole);
    return false;
  }
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    user->replaceAllUsesWith(op);
    user->erase();
  }
  return true;
}

static LogicalResult hoistSlices(func::FuncOp function) {
  SmallVector<Operation *> ops;
  function.walk([&](DimRuleOpInterface op) {
    if (!isa<SliceOp, ConstantOp>(op))
      ops.push_back(op);
  });
  // Going backwards, all readers of an op have shrunk before it is looked at.
  for (Operation *op : llvm::reverse(ops))
    while (shrinkToSlice(op))
      continue;
  eraseDeadOps(function);
  return success();
}

namespace {
struct HoistSlices final : qtensor::impl::HoistSlicesPassBase<HoistSlices> {
  void runOnOperation() override {
    if (failed(transformFunctions(getOperation(), Precondition::EpsInferred,
                                  hoistSlices)))
      signalPassFailure();
  }
};
} // namespace
