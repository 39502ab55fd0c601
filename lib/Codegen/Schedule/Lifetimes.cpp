//===- Lifetimes.cpp - When each buffer of the arena is in use ------------===//

#include "Lifetimes.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

SmallVector<Lifetime> qtensor::findLifetimes(exec::ScheduleOp schedule) {
  llvm::MapVector<Operation *, Lifetime, DenseMap<Operation *, unsigned>>
      buffers;
  int64_t now = -1;
  // A loop comes after its body, and keeps alive what it reads from outside.
  schedule.getBody()->walk([&](Operation *op) {
    SetVector<Value> used;
    if (auto loop = dyn_cast<exec::LoopOp>(op))
      getUsedValuesDefinedAbove(loop.getRegion(), used);
    else if (isa<exec::LaunchOp>(op))
      ++now;
    else if (!isa<exec::FailIfOp>(op))
      return;
    used.insert_range(op->getOperands());
    for (Value operand : used) {
      if (auto alloc = operand.getDefiningOp<exec::AllocOp>()) {
        Lifetime fresh{alloc, alloc.getBytes().getValue().getUpperBound(), now,
                       now};
        buffers.insert({alloc, fresh}).first->second.lastLaunch = now;
      }
    }
  });
  return llvm::to_vector(llvm::make_second_range(buffers));
}
