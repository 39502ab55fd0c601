//===- Views.cpp - Follow tensors through ops that move them --------------===//

#include "Views.h"

using namespace mlir;
using namespace mlir::qtensor;

bool qtensor::isSameTensor(Value lhs, Value rhs) {
  Operation *left = lhs.getDefiningOp(), *right = rhs.getDefiningOp();
  return lhs == rhs ||
         (hasAnyTrait<IsView>(left) && right &&
          OperationEquivalence::isEquivalentTo(
              left, right,
              [](Value a, Value b) { return success(isSameTensor(a, b)); },
              /*markEquivalent=*/nullptr,
              OperationEquivalence::IgnoreLocations));
}

bool qtensor::isBroadcast(Value part, Value whole) {
  SmallVector<Size> sizes = getTensorType(part).getSizes(),
                    all = getTensorType(whole).getSizes();
  return sizes != all && llvm::equal(sizes, all, [](Size size, Size other) {
           return size == 1 || size == other;
         });
}

/// Returns the axes of the result that the `step` of `operand` varies along.
/// Where a reshape merges an axis with those, adds it to `sizes`, which are the
/// step's. That is how one step for each sequence becomes one for each token.
static std::optional<Ints> findTargets(const DimRule &rule, OpOperand &operand,
                                       SmallVectorImpl<Size> &sizes) {
  ArrayRef<DimRule::OperandAxis> axes =
      rule.operands[operand.getOperandNumber()];
  auto isOpaque = [&](unsigned factor) {
    return rule.factors[factor].kind == DimRule::Factor::Kind::Opaque;
  };
  auto meet = [&](ArrayRef<unsigned> lhs, ArrayRef<unsigned> rhs) {
    return llvm::any_of(
               lhs, [&](unsigned f) { return llvm::is_contained(rhs, f); }) ||
           (llvm::any_of(lhs, isOpaque) && llvm::any_of(rhs, isOpaque));
  };
  SetVector<int64_t> sources, targets;
  for (auto [axis, size] : llvm::enumerate(sizes))
    if (size != 1)
      sources.insert(static_cast<int64_t>(axis));
  int64_t last = sources.empty() ? 0 : sources.back();
  for (size_t next = 0; next < sources.size(); ++next) {
    for (auto [target, factors] : llvm::enumerate(rule.result)) {
      if (!meet(axes[sources[next]].factors, factors) ||
          !targets.insert(static_cast<int64_t>(target)))
        continue;
      for (int64_t axis : llvm::seq(last))
        if (meet(axes[axis].factors, factors) && sources.insert(axis))
          sizes[axis] = getTensorType(operand.get()).getSize(axis);
    }
  }
  // Otherwise the op reduces over one of the axes, or mixes it with another.
  Size count;
  for (int64_t target : targets)
    count = count * rule.resultAxes[target].size;
  auto staysWhole = [&](int64_t axis) {
    return llvm::all_of(axes[axis].factors, [&](unsigned factor) {
      return isOpaque(factor) || rule.findResultAxis(factor);
    });
  };
  if (count != getProduct(sizes) || !llvm::all_of(sources, staysWhole))
    return std::nullopt;
  return Ints(targets.getArrayRef());
}

Value qtensor::followOperand(TensorBuilder &b, OpOperand &operand, Value step) {
  Operation *user = operand.getOwner();
  DimRule rule = *cast<DimRuleOpInterface>(user).getDimRule();
  ArrayRef<DimRule::OperandAxis> axes =
      rule.operands[operand.getOperandNumber()];
  SmallVector<Size> sizes = getTensorType(step).getSizes();
  for (auto [axis, size] : llvm::zip_equal(axes, sizes)) {
    if (size == 1 || axis.access != DimRule::OperandAxis::Access::Remapped)
      continue;
    auto slice = dyn_cast<SliceOp>(user);
    return slice ? b.slice(step, slice.getAxis(), slice.getStart(),
                           slice.getCount(), slice.getStep())
                 : Value();
  }

  std::optional<Ints> targets = findTargets(rule, operand, sizes);
  if (!targets)
    return {};
  SmallVector<Size> resultSizes(rule.result.size(), 1);
  for (int64_t target : *targets)
    resultSizes[target] = rule.resultAxes[target].size;
  // Only an op that keeps its axes whole can reorder them.
  Ints order = llvm::to_vector(llvm::seq(std::ssize(axes)));
  auto getPlace = [&](int64_t axis) { return rule.getLoop(axes[axis]); };
  auto moved = llvm::filter_to_vector(
      order, [&](int64_t axis) { return sizes[axis] != 1 && getPlace(axis); });
  if (!std::ranges::is_sorted(moved, {}, getPlace))
    std::ranges::stable_sort(order, {}, getPlace);
  return b.reshape(b.transpose(b.broadcastTo(step, sizes), order), resultSizes);
}
