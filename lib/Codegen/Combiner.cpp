//===- Combiner.cpp - The op that a reduction accumulates with ------------===//

#include "Combiner.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::qtensor;

Operation *qtensor::findCombiner(linalg::LinalgOp op) {
  if (op.getNumReductionLoops() == 0 || op.getNumDpsInits() != 1)
    return nullptr;
  Value soFar = op.getBlock()->getArguments().back();
  Operation *last =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  if (!soFar.hasOneUse() || *soFar.user_begin() != last)
    return nullptr;
  if (auto sum = dyn_cast<arith::AddFOp>(last))
    return sum.getType().isF32() && op.getNumReductionLoops() == 1 &&
                   bitEnumContainsAll(sum.getFastmath(),
                                      arith::FastMathFlags::reassoc)
               ? last
               : nullptr;
  return isa<arith::AddIOp, arith::MaxSIOp, arith::MaxUIOp, arith::MaximumFOp>(
             last)
             ? last
             : nullptr;
}

bool qtensor::hasPartialSums(linalg::LinalgOp op) {
  return isa_and_present<arith::AddFOp>(findCombiner(op));
}

Value qtensor::emitCombine(OpBuilder &builder, Operation *combiner, Value lhs,
                           Value rhs) {
  // The new op has no flags, which would let LLVM regroup the terms again.
  OperationState state(combiner->getLoc(), combiner->getName());
  state.addOperands({lhs, rhs});
  state.addTypes(lhs.getType());
  return builder.create(state)->getResult(0);
}
