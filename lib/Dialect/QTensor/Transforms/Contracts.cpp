//===- Contracts.cpp - What passes require of a function ------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::qtensor;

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
    return isa_and_present<QTensorDialect>(op->getDialect()) ||
                   llvm::any_of(op->getResultTypes(), mentionsQTensors)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return mentionsQTensors(function.getFunctionType()) ||
         function.walk(stopAtQTensor).wasInterrupted();
}

/// Checks that a caller can tell each symbol's value from an argument's shape.
static LogicalResult verifySymbols(func::FuncOp function) {
  DenseMap<StringAttr, SymbolAttr> byName;
  for (Value argument : function.getArguments()) {
    for (Size size : getTensorType(argument).getSizes()) {
      if (size.isStatic())
        continue;
      SymbolAttr symbol = size.asSymbol();
      if (!symbol || symbol.isDerived())
        return emitError(argument.getLoc())
               << "the size of an argument must be a number or one symbol, but "
                  "is "
               << size;
      if (byName.try_emplace(symbol.getName(), symbol).first->second != symbol)
        return emitError(argument.getLoc())
               << "symbol " << symbol.getName() << " has two bounds";
    }
  }

  // Only these ops can bring in a size that no operand has.
  WalkResult walked = function.walk([&](Operation *op) -> WalkResult {
    if (!isa<IotaOp, BroadcastOp, SliceOp>(op))
      return WalkResult::advance();
    Size size = getTensorType(op->getResult(0)).getNumElements();
    if (Attribute start = op->getInherentAttr("start").value_or(Attribute()))
      size = size * (getSizeOf(start) + 1);
    for (SymbolAttr symbol : size.getBaseSymbols())
      if (byName.lookup(symbol.getName()) != symbol)
        return op->emitOpError()
               << "uses the size " << Size(symbol) << ", which no argument has";
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

LogicalResult qtensor::verifyOnlyQTensorOps(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("must have a body of one block");
  if (!llvm::all_of(function.getArgumentTypes(), llvm::IsaPred<QTensorType>))
    return function.emitOpError("must take only qtensor tensors");
  if (llvm::any_of(function.getResultTypes(), llvm::IsaPred<DimType>))
    return function.emitOpError("cannot return a dim");
  WalkResult walked = function.front().walk([](Operation *op) -> WalkResult {
    if (isa_and_present<QTensorDialect>(op->getDialect()) ||
        isa<func::ReturnOp>(op))
      return WalkResult::advance();
    return op->emitOpError("cannot be mixed with qtensor ops");
  });
  return walked.wasInterrupted() ? failure() : verifySymbols(function);
}

LogicalResult qtensor::verifyLabelsLowered(func::FuncOp function) {
  if (failed(verifyOnlyQTensorOps(function)))
    return failure();
  WalkResult walked = function.walk([](Operation *op) -> WalkResult {
    if (op->hasTrait<UsesNames>())
      return op->emitOpError("must be lowered first; run qtensor-infer-names");
    if (op->hasTrait<UsesDims>())
      return op->emitOpError("must be lowered first; run qtensor-resolve-dims");
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

LogicalResult qtensor::verifyEpsInferred(func::FuncOp function) {
  if (failed(verifyLabelsLowered(function)))
    return failure();
  WalkResult walked = function.front().walk([](Operation *op) -> WalkResult {
    for (Value value : llvm::concat<Value>(ValueRange(op->getOperands()),
                                           ValueRange(op->getResults())))
      if (!getGrid(value).isInferred)
        return emitError(value.getLoc(), "the eps of this tensor has not been "
                                         "inferred; run qtensor-propagate-eps");
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

void qtensor::refreshSignature(func::FuncOp function) {
  Block &body = function.front();
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
}
