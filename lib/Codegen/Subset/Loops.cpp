//===- Loops.cpp - The scf.for and scf.while ops of the subset ------------===//

#include "../SerialLoop.h"
#include "Rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::subset;

static SmallVector<Value, 1> getTensors(ValueRange values) {
  return llvm::filter_to_vector<1>(values, [](Value value) {
    return !value.getType().isIntOrIndexOrFloat();
  });
}

/// Follows the `current` state of the tensor through `op`.
static LogicalResult followUpdates(Operation *op, scf::ForOp loop,
                                   Value &current) {
  SmallVector<Value, 1> results = getTensors(op->getResults());
  auto read = dyn_cast<tensor::ExtractOp>(op);
  if (read && !readsUpdatedTensor(read, loop))
    return success();
  if (!isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::YieldOp, scf::ConditionOp,
           tensor::ExtractOp, tensor::InsertOp>(op)) {
    if (!results.empty())
      return refuse(op) << "must give a scalar, in a loop over single elements";
    return checkScalarOp(op);
  }
  auto refuseCopy = [&] {
    return refuse(op) << "must update the loop's tensor in place";
  };
  if (results.size() > 1)
    return refuse(op) << "may carry one tensor at most";
  for (Value operand : getTensors(op->getOperands()))
    if (operand != current)
      return refuseCopy();

  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      SmallVector<Value, 1> arguments = getTensors(block.getArguments());
      if (!isa<scf::IfOp>(op) && arguments.size() != results.size())
        return refuseCopy();
      Value inner = arguments.empty() ? current : arguments.front();
      for (Operation &nested : block)
        if (failed(followUpdates(&nested, loop, inner)))
          return failure();
      if (results.empty() && inner != current)
        return refuseCopy();
    }
  }
  current = results.empty() ? current : results.front();
  return success();
}

LogicalResult qtensor::verifySerialLoop(scf::ForOp loop) {
  if (loop.getNumResults() == 0 ||
      !isa<RankedTensorType>(loop.getResult(0).getType()) ||
      !loop.getResults().drop_front().use_empty())
    return refuse(loop) << "must give one tensor, as its first result";
  Value current = loop.getInitArgs().front();
  return followUpdates(loop, loop, current);
}

BlockArgument qtensor::findLoopFlag(scf::WhileOp loop) {
  auto test =
      loop.getConditionOp().getCondition().getDefiningOp<arith::CmpIOp>();
  if (!test || test.getPredicate() != arith::CmpIPredicate::ne ||
      !isZeroInteger(test.getRhs()))
    return nullptr;
  auto read = test.getLhs().getDefiningOp<tensor::ExtractOp>();
  return read && read.getType().isInteger(8) && read.getIndices().empty() &&
                 llvm::is_contained(loop.getBeforeArguments(), read.getTensor())
             ? cast<BlockArgument>(read.getTensor())
             : nullptr;
}

LogicalResult subset::checkCondition(scf::WhileOp loop) {
  ValueRange carried = loop.getBeforeArguments();
  if (!llvm::all_of(carried.getTypes(), llvm::IsaPred<RankedTensorType>))
    return refuse(loop) << "may carry only tensors";
  if (BlockArgument flag = findLoopFlag(loop);
      !flag || flag.getArgNumber() != 0)
    return refuse(loop) << "must carry its condition first, as a tensor<i8>, "
                           "and test that with arith.cmpi ne against 0";
  if (!llvm::equal(loop.getConditionOp().getArgs(), carried))
    return refuse(loop)
           << "must pass all that it carries to its body, in order";
  for (Operation &op : loop.getBeforeBody()->without_terminator())
    if (!isa<arith::ConstantOp, arith::CmpIOp, tensor::ExtractOp>(op))
      return refuse(&op) << "must be in the body of its loop, not in the test";
  return success();
}
