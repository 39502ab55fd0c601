//===- SerialLoop.cpp - A loop that updates one tensor --------------------===//

#include "SerialLoop.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

bool qtensor::readsUpdatedTensor(tensor::ExtractOp op, scf::ForOp loop) {
  return loop.getRegion().isAncestor(op.getTensor().getParentRegion());
}

SetVector<Value> qtensor::getCapturedValues(scf::ForOp loop) {
  SetVector<Value> captured;
  captured.insert_range(loop->getOperands());
  captured.remove(loop.getInitArgs().front());
  getUsedValuesDefinedAbove(loop.getRegion(), captured);
  return captured;
}

/// Whether some axis of the tensor is always indexed by the counter of `inner`.
static bool hasOwnAxis(scf::ForOp inner, scf::ForOp outermost) {
  int64_t rank = cast<ShapedType>(inner.getResult(0).getType()).getRank();
  return llvm::any_of(llvm::seq(rank), [&](int64_t axis) {
    auto visit = [&](Operation *op) -> WalkResult {
      if (auto write = dyn_cast<tensor::InsertOp>(op))
        return success(write.getIndices()[axis] == inner.getInductionVar());
      auto read = dyn_cast<tensor::ExtractOp>(op);
      return success(!read || !readsUpdatedTensor(read, outermost) ||
                     read.getIndices()[axis] == inner.getInductionVar());
    };
    return !inner.walk(visit).wasInterrupted();
  });
}

SmallVector<scf::ForOp> qtensor::getIndependentLoops(scf::ForOp loop) {
  SmallVector<scf::ForOp> nest;
  scf::ForOp inner = loop;
  while (inner && inner.getNumResults() == 1 &&
         isZeroInteger(inner.getLowerBound()) &&
         isOneInteger(inner.getStep()) &&
         loop.isDefinedOutsideOfLoop(inner.getUpperBound()) &&
         hasOwnAxis(inner, loop)) {
    nest.push_back(inner);
    Block *body = inner.getBody();
    inner = llvm::hasSingleElement(body->without_terminator())
                ? dyn_cast<scf::ForOp>(body->front())
                : nullptr;
  }
  return nest;
}
