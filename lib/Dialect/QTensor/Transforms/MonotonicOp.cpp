//===- MonotonicOp.cpp - Chains of ops that keep the order ----------------===//

#include "MonotonicOp.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::qtensor;

NDArray qtensor::evaluatePointwise(Operation *op, ArrayRef<NDArray> operands) {
  return cast<PointwiseOpInterface>(op).evaluateInDouble(
      llvm::to_vector(llvm::make_pointer_range(operands)));
}

Value qtensor::cloneOnto(OpBuilder &builder, Operation *op, ValueRange operands,
                         ArrayRef<Axis> axes) {
  Operation *clone = builder.clone(*op);
  clone->setOperands(operands);
  Value result = clone->getResult(0);
  result.setType(QTensorType::get(axes, builder.getF32Type()));
  if (getGrid(op->getResult(0)).isInferred)
    setGrid(result, applyEpsLaw(clone));
  return result;
}

std::optional<MonotonicOp> MonotonicOp::match(Operation *op) {
  if (!isPointwise(op) || op->hasTrait<IsDiscontinuous>() ||
      op->getNumOperands() > 2)
    return std::nullopt;
  bool isBinary = op->getNumOperands() == 2;
  unsigned variable = isBinary &&
                      op->getOperand(0).getDefiningOp<ConstantOp>() &&
                      !isa<DivOp>(op);
  std::optional<NDArray> constant =
      isBinary ? getConstantElements(op->getOperand(1 - variable))
               : std::nullopt;
  if ((isBinary && (!constant || !constant->isFinite())) ||
      !cast<AlgebraOpInterface>(op).isMonotonicIn(
          variable, constant ? &*constant : nullptr) ||
      getTensorType(op->getOperand(variable)).getSizes() !=
          getTensorType(op->getResult(0)).getSizes())
    return std::nullopt;
  return MonotonicOp{op, variable, std::move(constant)};
}

SmallVector<MonotonicOp, 0>
MonotonicOp::matchChain(Value value,
                        function_ref<bool(const MonotonicOp &)> accept) {
  // Longer than any quantizer, and it keeps the search linear in the program.
  constexpr size_t kMaxLength = 16;
  SmallVector<MonotonicOp, 0> chain;
  while (chain.size() < kMaxLength) {
    std::optional<MonotonicOp> link = match(value.getDefiningOp());
    if (!link || !accept(*link))
      break;
    value = link->getInput();
    chain.insert(chain.begin(), std::move(*link));
  }
  return chain;
}

NDArray MonotonicOp::evaluate(const NDArray &input) const {
  // Those that can have their constant on the left commute.
  return constant ? evaluatePointwise(op, {input, *constant})
                  : evaluatePointwise(op, input);
}

Value MonotonicOp::cloneOnto(OpBuilder &builder, Value input) const {
  QTensorType type = getTensorType(input);
  SmallVector<Value> operands(op->getOperands());
  operands[variable] = input;
  if (constant && constant->getRank() != type.getRank())
    operands[1 - variable] = ConstantOp::create(
        builder, op->getLoc(),
        NDArray::scalar(type.getRank(), constant->getValues().front()),
        builder.getF32Type(), Grid::none());
  return qtensor::cloneOnto(builder, op, operands, type.getAxes());
}
