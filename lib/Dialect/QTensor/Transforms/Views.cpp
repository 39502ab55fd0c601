//===- Views.cpp - Follow tensors through ops that move them --------------===//

#include "Views.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;

bool qtensor::isSameTensor(Value lhs, Value rhs) {
  Operation *left = lhs.getDefiningOp(), *right = rhs.getDefiningOp();
  return lhs == rhs ||
         (isa_and_present<SliceOp, ReshapeOp, TransposeOp>(left) && right &&
          OperationEquivalence::isEquivalentTo(
              left, right,
              [](Value a, Value b) { return success(isSameTensor(a, b)); },
              /*markEquivalent=*/nullptr,
              OperationEquivalence::IgnoreLocations));
}

static Value followRule(TensorBuilder &b, const DimRule &rule, unsigned operand,
                        Value factor) {
  SmallVector<Size> sizes(rule.resultAxes.size(), 1);
  Ints places;
  for (auto [axis, size] : llvm::enumerate(getTensorType(factor).getSizes())) {
    std::optional<unsigned> loop =
        rule.getLoop(operand, static_cast<int64_t>(axis));
    places.push_back(loop.value_or(0));
    if (size == 1)
      continue;
    if (!loop || *loop >= sizes.size())
      return {};
    sizes[*loop] = size;
  }
  Ints order = llvm::to_vector(llvm::seq(std::ssize(places)));
  std::ranges::stable_sort(order, {},
                           [&](int64_t axis) { return places[axis]; });
  return b.reshape(b.transpose(factor, order), sizes);
}

/// The factor follows if the axes in front of its last long one are regrouped
/// among themselves, as tokens are.
static Value followReshape(TensorBuilder &b, ReshapeOp op, Value factor) {
  SmallVector<Size> own = getTensorType(factor).getSizes(),
                    whole = op.getInput().getType().getSizes();
  for (size_t axis = own.size(); axis-- > 0 && own[axis] == 1;)
    whole[axis] = 1;
  SmallVector<Size> sizes = op.getType().getSizes();
  for (Size &size : llvm::reverse(sizes))
    if (getProduct(sizes) != getProduct(whole))
      size = 1;
  if (getProduct(sizes) != getProduct(whole))
    return {};
  return b.reshape(b.broadcastTo(factor, whole), sizes);
}

Value qtensor::followOperand(TensorBuilder &b, OpOperand &operand,
                             Value factor) {
  Operation *user = operand.getOwner();
  auto isShared = [&](int64_t axis) {
    return getTensorType(factor).getSize(axis) == 1;
  };
  return TypeSwitch<Operation *, Value>(user)
      .Case([&](DimRuleOpInterface op) {
        return followRule(b, *op.getDimRule(), operand.getOperandNumber(),
                          factor);
      })
      .Case([&](ReshapeOp op) { return followReshape(b, op, factor); })
      .Case([&](SliceOp op) {
        return isShared(op.getAxis())
                   ? factor
                   : b.slice(factor, op.getAxis(), op.getStart(), op.getCount(),
                             op.getStep());
      })
      .Case<ConcatOp, GatherOp>(
          [&](auto op) { return isShared(op.getAxis()) ? factor : Value(); })
      .Default([](Operation *) { return Value(); });
}
