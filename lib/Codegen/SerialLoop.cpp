//===- SerialLoop.cpp - A loop that updates one tensor --------------------===//

#include "SerialLoop.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

static SmallVector<Value, 1> getTensors(ValueRange values) {
  return llvm::filter_to_vector<1>(values, [](Value value) {
    return !value.getType().isIntOrIndexOrFloat();
  });
}

/// Whether `op` reads the tensor that `loop` updates, and no other.
static bool readsUpdatedTensor(tensor::ExtractOp op, scf::ForOp loop) {
  return loop.getRegion().isAncestor(op.getTensor().getParentRegion());
}

/// Follows the `current` state of the tensor through `op`.
static LogicalResult followUpdates(Operation *op, scf::ForOp loop,
                                   Value &current) {
  SmallVector<Value, 1> results = getTensors(op->getResults());
  auto read = dyn_cast<tensor::ExtractOp>(op);
  if (read && !readsUpdatedTensor(read, loop))
    return success();
  bool isKnown =
      isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::YieldOp, scf::ConditionOp,
          tensor::ExtractOp, tensor::InsertOp>(op) ||
      (isa_and_present<arith::ArithDialect, math::MathDialect>(
           op->getDialect()) &&
       results.empty());
  if (!isKnown || results.size() > 1)
    return op->emitOpError("is not supported in a loop over single elements");
  auto refuse = [&] {
    return op->emitOpError("must update the loop's tensor in place");
  };
  for (Value operand : getTensors(op->getOperands()))
    if (operand != current)
      return refuse();

  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      SmallVector<Value, 1> arguments = getTensors(block.getArguments());
      if (!isa<scf::IfOp>(op) && arguments.size() != results.size())
        return refuse();
      Value inner = arguments.empty() ? current : arguments.front();
      for (Operation &nested : block)
        if (failed(followUpdates(&nested, loop, inner)))
          return failure();
      if (results.empty() && inner != current)
        return refuse();
    }
  }
  current = results.empty() ? current : results.front();
  return success();
}

LogicalResult qtensor::verifySerialLoop(scf::ForOp loop) {
  if (loop.getNumResults() == 0 ||
      !isa<RankedTensorType>(loop.getResult(0).getType()) ||
      !loop.getResults().drop_front().use_empty())
    return loop.emitOpError("must give one tensor, as its first result");
  Value current = loop.getInitArgs().front();
  return followUpdates(loop, loop, current);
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
