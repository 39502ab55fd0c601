//===- Pins.cpp - Hold the types that other dialects see ------------------===//

#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"

using namespace mlir;
using namespace mlir::qtensor;

/// No cast has this between passes.
constexpr llvm::StringLiteral kPinAttrName = "pin";

bool qtensor::isPin(Operation *op) {
  return isa_and_present<CastOp>(op) && op->hasAttr(kPinAttrName);
}

static void pinOperands(Operation *op) {
  OpBuilder builder(op);
  for (OpOperand &use : op->getOpOperands()) {
    Value value = use.get();
    if (!isa<QTensorType>(value.getType()))
      continue;
    auto pin = value.getDefiningOp<CastOp>();
    if (!pin || !value.hasOneUse() || pin->getBlock() != op->getBlock())
      pin = CastOp::create(builder, op->getLoc(), value.getType(), value);
    pin->setDiscardableAttr(kPinAttrName, builder.getUnitAttr());
    use.set(pin);
  }
}

LogicalResult
qtensor::withPinnedTypes(func::FuncOp function, bool mayRetype,
                         function_ref<LogicalResult()> transform) {
  function.walk([&](Operation *op) {
    if (!isQTensorOp(op) && (!mayRetype || op != &function.front().back()))
      pinOperands(op);
  });
  LogicalResult result = transform();
  function.walk([](CastOp cast) {
    cast->removeDiscardableAttr(kPinAttrName);
    if (auto earlier = cast.getInput().getDefiningOp<CastOp>();
        earlier && earlier->hasOneUse() && !earlier.getAssume() &&
        !cast.getAssume() && earlier.getInput().getType() == cast.getType()) {
      cast.getInputMutable().set(earlier.getInput());
      earlier.erase();
    }
    if (cast.getInput().getType() == cast.getType()) {
      cast.replaceAllUsesWith(cast.getInput());
      cast.erase();
    }
  });
  if (mayRetype)
    refreshSignature(function);
  return result;
}
