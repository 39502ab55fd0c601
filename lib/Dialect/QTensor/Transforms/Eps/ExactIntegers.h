//===- ExactIntegers.h - Keep integers exact, or check them -----*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_EXACTINTEGERS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_EXACTINTEGERS_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// Carries out the marks of `IntegerMarks.h`, op by op, as grids are inferred.
/// Every integer ends up on a grid, and so in integer code. Where its range
/// would pass the limit of a grid, its operands are checked at run time.
class ExactIntegers {
public:
  /// `op` has its grid. Returns whether it has been replaced, and is unused.
  bool visit(Operation *op);

  /// Gives a grid to each carried integer whose range does not stop growing.
  /// The body must then be inferred again, and visited.
  void enterLoop(WhileOp loop);
  void leaveLoop(WhileOp loop);

  bool hasFailed() const { return numErrors != 0; }

private:
  void checkForHugeOperands(Operation *op);
  void keepExact(Operation *op);
  void narrowDividend(DivOp op);
  Value roundQuotient(RoundOp op, DivOp quotient);
  Value castToInteger(RoundOp op, IntegerType type);
  Value castToFloat(RoundOp op);
  void noteResult(Operation *op);

  void giveUnitSteps(OpOperand &use);
  void narrow(OpOperand &use, int64_t magnitude);

  /// Those that may hold `kHugeInteger`.
  DenseSet<Value> mayBeHuge;
  /// Those whose ranges come from a cast or a loop, and say little.
  DenseSet<Value> unbounded;
  unsigned numErrors = 0;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_EXACTINTEGERS_H
