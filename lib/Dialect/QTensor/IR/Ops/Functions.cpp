//===- Functions.cpp - round, apply and pow -------------------------------===//

#include "OpSupport.h"

#include "qtensor/Dialect/QTensor/IR/Functions.h"

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// round
//===----------------------------------------------------------------------===//

Grid RoundOp::inferGrid() {
  Grid input = getGrid(getInput());
  if (!input)
    return Grid::none();
  NDArray steps = input.eps.getSteps(getType().getRank());
  auto [finest, coarsest] = steps.getBounds();
  auto low = static_cast<double>(input.range.low);
  auto high = static_cast<double>(input.range.high);
  low = std::min(low * finest, low * coarsest);
  high = std::max(high * finest, high * coarsest);
  // As an f32, an end may have landed on the whole number beyond it.
  low = roundAs(getRounding(), std::min<double>(low, static_cast<float>(low)));
  high =
      roundAs(getRounding(), std::max<double>(high, static_cast<float>(high)));
  if (std::max(-low, high) > Interval::kLimit)
    return Grid::none();
  return Grid::get(EpsAttr::getPerTensor(getContext(), 1),
                   {static_cast<int64_t>(low), static_cast<int64_t>(high)});
}

NDArray RoundOp::evaluateInDouble(OperandArrays arrays) {
  Rounding rounding = getRounding();
  return arrays[0]->map([&](double x) { return roundAs(rounding, x); });
}

/// Whole numbers round to themselves. A marked rounding is a cast as well.
LogicalResult RoundOp::canonicalize(RoundOp op, PatternRewriter &rewriter) {
  if (!op.getInput().getDefiningOp<RoundOp>() ||
      op->hasAttr(QTensorDialect::kCastAttrName))
    return failure();
  return replaceIfSameType(op, op.getInput(), rewriter);
}

//===----------------------------------------------------------------------===//
// apply
//===----------------------------------------------------------------------===//

Grid ApplyOp::inferGrid() { return Grid::none(); }

static double applyInDouble(Function function, double x) {
  switch (function) {
  case Function::Sqrt:
    return std::sqrt(x);
  case Function::Exp:
  case Function::QuickExp:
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
  case Function::NormalCdf:
    return std::erfc(-x / std::numbers::sqrt2) / 2;
  }
  llvm_unreachable("unknown function");
}

NDArray ApplyOp::evaluateInDouble(OperandArrays arrays) {
  Function function = getFunction();
  return arrays[0]->map([&](double x) { return applyInDouble(function, x); });
}

NDArray ApplyOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  Function function = getFunction();
  return arrays[0]->map([&](double x) {
    return applyInF32(function, functions::Scalar(toF32(x))).value();
  });
}

//===----------------------------------------------------------------------===//
// pow
//===----------------------------------------------------------------------===//

Grid PowOp::inferGrid() { return Grid::none(); }

NDArray PowOp::evaluateInDouble(OperandArrays arrays) {
  return NDArray::zip(*arrays[0], *arrays[1], [](double base, double exponent) {
    return std::pow(base, exponent);
  });
}

NDArray PowOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  return NDArray::zip(*arrays[0], *arrays[1], [](double x, double y) {
    return functions::pow(functions::Scalar(toF32(x)),
                          functions::Scalar(toF32(y)))
        .value();
  });
}
