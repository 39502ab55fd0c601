//===- Casts.cpp - Where converted ops meet the rest ----------------------===//

#include "Casts.h"

#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "mlir/IR/BuiltinOps.h"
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

void qtensor::replaceWithCast(Operation *op, Value converted) {
  IRRewriter rewriter(op);
  rewriter.replaceOp(
      op, createCast(rewriter, converted, op->getResult(0).getType()));
}

void qtensor::retypeBehindCast(BlockArgument argument, Type type) {
  auto builder = OpBuilder::atBlockBegin(argument.getOwner());
  Value cast = createCast(builder, argument, argument.getType());
  argument.replaceAllUsesExcept(cast, cast.getDefiningOp());
  argument.setType(type);
}

void qtensor::convertResults(func::FuncOp function,
                             function_ref<Value(OpBuilder &, Value)> convert) {
  Operation *terminator = function.front().getTerminator();
  IRRewriter rewriter(terminator);
  for (OpOperand &result : terminator->getOpOperands())
    if (Value converted = convert(rewriter, result.get()))
      result.set(converted);
  (void)runRegionDCE(rewriter, function.getBody());
  refreshSignature(function);
}
