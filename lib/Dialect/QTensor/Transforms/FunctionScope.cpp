//===- FunctionScope.cpp - Work among other dialects ----------------------===//

#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::qtensor;

void qtensor::walkInOrder(Region &region, function_ref<void(Operation *)> fn) {
  for (Block *block : getBlocksSortedByDominance(region)) {
    for (Operation &op : llvm::make_early_inc_range(*block)) {
      fn(&op);
      for (Region &nested : op.getRegions())
        walkInOrder(nested, fn);
    }
  }
}

void qtensor::eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isQTensorOp(op) && isOpTriviallyDead(op))
      op->erase();
  });
}

void qtensor::refreshSignature(func::FuncOp function) {
  Block &body = function.front();
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
}

//===----------------------------------------------------------------------===//
// Preconditions
//===----------------------------------------------------------------------===//

static bool mentionsQTensors(Type type) {
  return type
      .walk([](Type part) {
        return isa<QTensorDialect>(part.getDialect()) ? WalkResult::interrupt()
                                                      : WalkResult::advance();
      })
      .wasInterrupted();
}

bool qtensor::hasQTensors(func::FuncOp function) {
  auto stopAtQTensor = [](Operation *op) {
    return isQTensorOp(op) ||
                   llvm::any_of(op->getResultTypes(), mentionsQTensors)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return mentionsQTensors(function.getFunctionType()) ||
         function.walk(stopAtQTensor).wasInterrupted();
}

static LogicalResult verifyPrecondition(Operation *op,
                                        Precondition precondition) {
  auto isDim = llvm::IsaPred<DimType>;
  if (!isQTensorOp(op)) {
    if (llvm::any_of(op->getOperandTypes(), isDim))
      return op->emitOpError("cannot take a dim; only qtensor ops can");
    return success();
  }
  if (llvm::any_of(op->getOperands(), [&](Value operand) {
        return isDim(operand.getType()) && !operand.getDefiningOp<DimOp>();
      }))
    return op->emitOpError("needs dims that come straight from a qtensor.dim");
  if (precondition == Precondition::None)
    return success();
  if (op->hasTrait<UsesNames>())
    return op->emitOpError("must be lowered first; run qtensor-infer-names");
  if (op->hasTrait<UsesDims>())
    return op->emitOpError("must be lowered first; run qtensor-resolve-dims");
  // What a cast meets on its other side may have to stay as it was written.
  if (precondition == Precondition::Positional || isa<CastOp>(op))
    return success();
  for (Value value : llvm::concat<Value>(ValueRange(op->getOperands()),
                                         ValueRange(op->getResults())))
    if (isa<QTensorType>(value.getType()) && !getGrid(value).isInferred)
      return emitError(value.getLoc(), "the eps of this tensor has not been "
                                       "inferred; run qtensor-propagate-eps");
  return success();
}

/// A graph region, or a block that cannot be reached, may use a value before
/// its definition. No pass could follow that.
static LogicalResult verifyOrder(func::FuncOp function) {
  DenseSet<Operation *> seen;
  Operation *early = nullptr;
  walkInOrder(function.getBody(), [&](Operation *op) {
    for (Value operand : op->getOperands())
      if (isa<QTensorType>(operand.getType()) && operand.getDefiningOp() &&
          !seen.contains(operand.getDefiningOp()))
        early = op;
    seen.insert(op);
  });
  return early
             ? early->emitOpError("uses a qtensor tensor before its definition")
             : success();
}

static LogicalResult verifyFunction(func::FuncOp function,
                                    Precondition precondition) {
  bool isStraight = function.getBody().hasOneBlock();
  WalkResult walked = function.walk([&](Operation *op) -> WalkResult {
    isStraight &= op == function || op->getNumRegions() == 0;
    return verifyPrecondition(op, precondition);
  });
  if (walked.wasInterrupted())
    return failure();
  return isStraight ? success() : verifyOrder(function);
}

FailureOr<SmallVector<func::FuncOp>>
qtensor::getFunctions(Operation *root, Precondition precondition) {
  SmallVector<func::FuncOp> functions;
  auto visit = [&](Operation *op) -> WalkResult {
    if (isQTensorOp(op))
      return op->emitOpError("must be in a func.func");
    auto function = dyn_cast<func::FuncOp>(op);
    if (!function)
      return WalkResult::advance();
    if (!hasQTensors(function))
      return WalkResult::skip();
    functions.push_back(function);
    return failed(verifyFunction(function, precondition))
               ? WalkResult::interrupt()
               : WalkResult::skip();
  };
  if (root->walk<WalkOrder::PreOrder>(visit).wasInterrupted())
    return failure();
  return functions;
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

FunctionUses::FunctionUses(Operation *root) {
  mayHaveUnseenUses = isa<func::FuncOp>(root) && root->getBlock() &&
                      !llvm::hasSingleElement(*root->getBlock());
  root->walk([&](Operation *op) {
    if (!isQTensorOp(op))
      op->getAttrDictionary().walk(
          [&](FlatSymbolRefAttr name) { names.insert(name.getAttr()); });
  });
}

bool FunctionUses::isUsed(func::FuncOp function) const {
  return mayHaveUnseenUses || names.contains(function.getSymNameAttr());
}

LogicalResult qtensor::transformFunctions(
    Operation *root, Precondition precondition,
    function_ref<LogicalResult(func::FuncOp)> transform) {
  FailureOr<SmallVector<func::FuncOp>> functions =
      getFunctions(root, precondition);
  if (failed(functions))
    return failure();
  FunctionUses uses(root);
  bool hasFailed = false;
  for (func::FuncOp function : *functions)
    if (!function.isExternal())
      hasFailed |= failed(withPinnedTypes(function, uses.mayRetype(function),
                                          [&] { return transform(function); }));
  return failure(hasFailed);
}

LogicalResult qtensor::rewriteFunctions(Operation *root,
                                        Precondition precondition,
                                        RewritePatternSet &&patterns) {
  FrozenRewritePatternSet frozen(std::move(patterns));
  return transformFunctions(root, precondition, [&](func::FuncOp function) {
    return applyPatternsGreedily(function, frozen);
  });
}
