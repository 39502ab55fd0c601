//===- Pointwise.cpp - Elementwise ops as functions of numbers ------------===//

#include "Pointwise.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

bool qtensor::isPointwise(Operation *op) {
  return isa_and_present<AddOp, MulOp, DivOp, MaximumOp, MinimumOp, CompareOp,
                         SelectOp, RoundOp, ApplyOp, PowOp, ClampOp, DropEpsOp>(
             op) &&
         !getTensorType(op->getResult(0)).hasCodes();
}

static double apply(Function function, double x) {
  switch (function) {
  case Function::Sqrt:
    return std::sqrt(x);
  case Function::Exp:
    return std::exp(x);
  case Function::Expm1:
    return std::expm1(x);
  case Function::Log:
    return std::log(x);
  case Function::Log1p:
    return std::log1p(x);
  case Function::Tanh:
    return std::tanh(x);
  case Function::Sigmoid:
    return 1 / (1 + std::exp(-x));
  case Function::Erf:
    return std::erf(x);
  case Function::Sin:
    return std::sin(x);
  case Function::Cos:
    return std::cos(x);
  case Function::Atan:
    return std::atan(x);
  case Function::Exp2:
    return std::exp2(x);
  case Function::Log2:
    return std::log2(x);
  case Function::Log10:
    return std::log10(x);
  case Function::Erfc:
    return std::erfc(x);
  }
  llvm_unreachable("unknown function");
}

NDArray qtensor::evaluatePointwise(Operation *op, ArrayRef<NDArray> operands) {
  const NDArray &x = operands.front(), &y = operands.back();
  return TypeSwitch<Operation *, NDArray>(op)
      .Case([&](AddOp) { return x + y; })
      .Case([&](MulOp) { return x * y; })
      .Case([&](DivOp) { return x / y; })
      .Case([&](MaximumOp) { return NDArray::zip(x, y, getMaximum); })
      .Case([&](MinimumOp) { return NDArray::zip(x, y, getMinimum); })
      .Case([&](CompareOp compare) {
        return NDArray::zip(x, y, [&](double lhs, double rhs) {
          return holds(compare.getRelation(), lhs, rhs);
        });
      })
      .Case([&](SelectOp) { return NDArray::select(x, operands[1], y); })
      .Case([&](RoundOp round) {
        return x.map([&](double v) { return roundAs(round.getRounding(), v); });
      })
      .Case([&](ApplyOp function) {
        return x.map(
            [&](double v) { return apply(function.getFunction(), v); });
      })
      .Case([&](PowOp) {
        return NDArray::zip(x, y, [](double base, double exponent) {
          return std::pow(base, exponent);
        });
      })
      .Case([&](ClampOp clamp) {
        auto [min, max] = clamp.getBounds();
        return x.map([&](double v) { return std::clamp(v, min, max); });
      })
      .Case([&](DropEpsOp) { return x; });
}

NDArray qtensor::roundToF32(const NDArray &values) {
  return values.map([](double value) { return static_cast<float>(value); });
}

Value qtensor::cloneOnto(OpBuilder &builder, Operation *op, ValueRange operands,
                         ArrayRef<Axis> axes) {
  Operation *clone = builder.clone(*op);
  clone->setOperands(operands);
  Value result = clone->getResult(0);
  result.setType(QTensorType::get(axes, builder.getF32Type()));
  if (getGrid(op->getResult(0)).isInferred) {
    auto law = dyn_cast<EpsLawOpInterface>(clone);
    result.setType(
        getTensorType(result).withGrid(law ? law.inferGrid() : Grid::none()));
  }
  return result;
}

//===----------------------------------------------------------------------===//
// RisingOp
//===----------------------------------------------------------------------===//

std::optional<RisingOp> RisingOp::match(Operation *op) {
  if (isa_and_present<ClampOp, DropEpsOp>(op))
    return RisingOp{op, 0, std::nullopt};
  if (!isPointwise(op) || !isa<AddOp, MulOp, DivOp, MaximumOp, MinimumOp>(op))
    return std::nullopt;
  unsigned variable =
      !isa<DivOp>(op) && op->getOperand(0).getDefiningOp<ConstantOp>();
  std::optional<NDArray> constant =
      getConstantElements(op->getOperand(1 - variable));
  if (!constant || !constant->isFinite() ||
      (isa<MulOp, DivOp>(op) && constant->getBounds().first <= 0) ||
      getTensorType(op->getOperand(variable)).getSizes() !=
          getTensorType(op->getResult(0)).getSizes())
    return std::nullopt;
  return RisingOp{op, variable, std::move(constant)};
}

SmallVector<RisingOp, 0>
RisingOp::matchChain(Value value, function_ref<bool(const RisingOp &)> accept) {
  // Longer than any quantizer, and it keeps the search linear in the program.
  constexpr size_t kMaxLength = 16;
  SmallVector<RisingOp, 0> chain;
  while (chain.size() < kMaxLength) {
    std::optional<RisingOp> link = match(value.getDefiningOp());
    if (!link || !accept(*link))
      break;
    value = link->getInput();
    chain.insert(chain.begin(), std::move(*link));
  }
  return chain;
}

NDArray RisingOp::evaluate(const NDArray &input) const {
  // Those that can have their constant on the left commute.
  return constant ? evaluatePointwise(op, {input, *constant})
                  : evaluatePointwise(op, input);
}

Value RisingOp::cloneOnto(OpBuilder &builder, Value input) const {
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
