//===- Casts.cpp - Where converted ops meet the rest ----------------------===//

#include "Casts.h"

#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

Value qtensor::getCastSource(Value value) {
  auto cast = value.getDefiningOp<UnrealizedConversionCastOp>();
  return cast && cast->getNumOperands() == 1 && cast->getNumResults() == 1
             ? cast->getOperand(0)
             : Value();
}

Value qtensor::createCast(OpBuilder &builder, Value value, Type type) {
  return UnrealizedConversionCastOp::create(builder, value.getLoc(), type,
                                            value)
      .getResult(0);
}

Value qtensor::replaceWithCast(Operation *op, Value converted) {
  IRRewriter rewriter(op);
  Value cast = createCast(rewriter, converted, op->getResult(0).getType());
  rewriter.replaceOp(op, cast);
  return cast;
}

void qtensor::retypeBehindCast(BlockArgument argument, Type type) {
  auto builder = OpBuilder::atBlockBegin(argument.getOwner());
  Value cast = createCast(builder, argument, argument.getType());
  argument.replaceAllUsesExcept(cast, cast.getDefiningOp());
  argument.setType(type);
}

void qtensor::convertFunctions(
    ModuleOp module,
    function_ref<void(func::FuncOp, BlockArgument)> convertArgument,
    function_ref<void(Operation *)> convertOp,
    function_ref<Value(OpBuilder &, Value)> convertResult) {
  FunctionUses uses(module);
  SmallVector<func::FuncOp> functions;
  module.walk<WalkOrder::PreOrder>([&](func::FuncOp function) {
    functions.push_back(function);
    return WalkResult::skip();
  });
  for (func::FuncOp function : functions) {
    bool mayRetype = uses.mayRetype(function);
    if (mayRetype)
      for (BlockArgument argument : function.getArguments())
        convertArgument(function, argument);
    function.walk(convertOp);
    if (mayRetype) {
      Operation *terminator = function.front().getTerminator();
      OpBuilder builder(terminator);
      for (OpOperand &result : terminator->getOpOperands())
        if (Value converted = convertResult(builder, result.get()))
          result.set(converted);
      refreshSignature(function);
    }
  }
  // What the body of a dead op has used goes in the next round.
  IRRewriter rewriter(module.getContext());
  for (func::FuncOp function : functions)
    while (succeeded(runRegionDCE(rewriter, function.getBody())))
      continue;
}
