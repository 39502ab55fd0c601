//===- Weights.cpp - The values of constant operands ----------------------===//

#include "Weights.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;

static std::optional<NDArray> evaluate(Value value, int &opsLeft) {
  using MaybeArray = std::optional<NDArray>;
  Operation *op = value.getDefiningOp();
  if (--opsLeft < 0 || !isa_and_present<ConstantOp, QuantizeOp, DequantizeOp,
                                        MulOp, ReshapeOp, TransposeOp>(op))
    return std::nullopt;
  SmallVector<NDArray, 0> operands;
  for (Value operand : op->getOperands()) {
    MaybeArray known = evaluate(operand, opsLeft);
    if (!known)
      return std::nullopt;
    operands.push_back(std::move(*known));
  }
  QTensorType type = getTensorType(value);
  Grid grid = type.getGrid();
  auto times = [&](const NDArray &counts, EpsAttr eps) {
    return counts * eps.getSteps(type.getRank());
  };
  return TypeSwitch<Operation *, MaybeArray>(op)
      .Case([&](ConstantOp constant) {
        NDArray stored = NDArray::fromAttr(constant.getValue());
        auto zero = static_cast<double>(grid.zeroPoint);
        return type.hasCodes()
                   ? times(stored.map([&](double q) { return q - zero; }),
                           grid.eps)
                   : stored;
      })
      .Case([&](QuantizeOp quantize) -> MaybeArray {
        // Anything else would first be rounded to f32, op by op.
        if (!quantize.getInput().getDefiningOp<ConstantOp>())
          return std::nullopt;
        QuantizerAttr quantizer = quantize.getQuantizer();
        return times(quantizer.quantize(operands[0]), quantizer.getGrid().eps);
      })
      .Case([&](MulOp) {
        return grid ? MaybeArray(operands[0] * operands[1]) : std::nullopt;
      })
      .Case([&](ReshapeOp) { return operands[0].reshape(type.getShape()); })
      .Case([&](TransposeOp transpose) {
        return operands[0].transpose(transpose.getPermutation());
      })
      .Default([&](Operation *) { return operands[0]; });
}

std::optional<NDArray> qtensor::evaluateWeights(Value value) {
  // More than any front end uses, and it keeps repeated squaring cheap.
  int opsLeft = 32;
  return evaluate(value, opsLeft);
}
