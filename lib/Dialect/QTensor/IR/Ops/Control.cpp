//===- Control.cpp - fail_if and while ------------------------------------===//

#include "OpSupport.h"

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// fail_if
//===----------------------------------------------------------------------===//

bool FailIfOp::canFail() {
  Grid grid = getGrid(getFlags());
  return !grid || grid.range != Interval();
}

std::string FailIfOp::prefixLine(Location loc, const Twine &message) {
  auto line = loc->findInstanceOf<FileLineColLoc>();
  if (!line || line.getLine() == 0)
    return message.str();
  return (line.getFilename().getValue() + ":" + Twine(line.getLine()) + ": " +
          message)
      .str();
}

LogicalResult FailIfOp::canonicalize(FailIfOp op, PatternRewriter &rewriter) {
  if (op.canFail())
    return failure();
  rewriter.eraseOp(op);
  return success();
}

//===----------------------------------------------------------------------===//
// while
//===----------------------------------------------------------------------===//

YieldOp WhileOp::getYield() { return cast<YieldOp>(getBody()->back()); }

LogicalResult WhileOp::verifyRegions() {
  // while_c1
  if (getBody()->empty() || !isa<YieldOp>(getBody()->back()))
    return emitOpError("must end in a qtensor.yield");
  // while_c2
  for (Value condition : {getCondition(), getYield().getCondition()})
    if (getTensorType(condition).getRank() != 0)
      return emitOpError("needs conditions with no axes");
  // while_c3
  auto isStoredAlike = [](Value value, Value result) {
    QTensorType type = getTensorType(value), carried = getTensorType(result);
    return type.getSizes() == carried.getSizes() && type.isStoredLike(carried);
  };
  if (!llvm::equal(getBody()->getArgumentTypes(), getResultTypes()) ||
      !llvm::equal(getInitial(), getResults(), isStoredAlike) ||
      !llvm::equal(getYield().getNext(), getResults(), isStoredAlike))
    return emitOpError(
        "must carry each tensor with one shape, one element type "
        "and, for codes, one zero point");
  return success();
}
