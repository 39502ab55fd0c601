//===- RaiseElementwise.cpp - Raise a body, op by op ----------------------===//

#include "LinalgRaiser.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;

Value LinalgRaiser::raiseElementwise(linalg::LinalgOp op) {
  auto everyLoop =
      llvm::map_to_vector(llvm::seq(op.getNumLoops()), [](unsigned loop) {
        return SmallVector<unsigned>{loop};
      });
  DenseMap<Value, Value> tensors;
  auto getOperand = [&](Value element) -> Value {
    if (Value known = tensors.lookup(element))
      return known;
    auto argument = dyn_cast<BlockArgument>(element);
    if (!argument || argument.getOwner() != op.getBlock())
      return read(element);
    return tensors[element] = arrange(
               readIndexed(op, op.getMatchingOpOperand(argument)), everyLoop);
  };
  // An op that fails matters only if the result needs it.
  for (Operation &scalarOp : op.getBlock()->without_terminator()) {
    if (!isMemoryEffectFree(&scalarOp))
      return {};
    if (scalarOp.getNumResults() == 1 &&
        scalarOp.getResult(0).getType().isF32())
      if (Value raised = raiseScalar(&scalarOp, getOperand))
        tensors[scalarOp.getResult(0)] = raised;
  }
  Value result = getOperand(op.getBlock()->getTerminator()->getOperand(0));
  if (!result)
    return {};
  result =
      unsqueeze(result, 0, op.getNumLoops() - getTensorType(result).getRank());
  return arrangeAsResult(
      op, {result, llvm::to_vector(llvm::seq(op.getNumLoops()))});
}

/// Whether `value` is made from codes and finite constants by sums, products
/// and moves, and so is no NaN.
static bool isKnownNumber(Value value) {
  constexpr size_t kMaxVisited = 64;
  SetVector<Operation *> reached;
  reached.insert(value.getDefiningOp());
  for (size_t index = 0; index < reached.size(); ++index) {
    Operation *op = reached[index];
    if (!op || !isQTensorOp(op) || index == kMaxVisited || isa<DivOp>(op) ||
        op->hasTrait<IsTranscendental>())
      return false;
    if (isa<QuantizeOp, DequantizeOp>(op))
      continue;
    std::optional<TypedArray> constant = getConstantArray(op->getResult(0));
    if (constant && !constant->allOf([](double x) { return std::isfinite(x); }))
      return false;
    for (Value operand : op->getOperands())
      reached.insert(operand.getDefiningOp());
  }
  return true;
}

Value LinalgRaiser::raiseScalar(Operation *op,
                                function_ref<Value(Value)> getOperand) {
  if (auto choice = dyn_cast<arith::SelectOp>(op))
    return raiseSelect(choice, getOperand);
  SmallVector<Value> x = llvm::map_to_vector(op->getOperands(), getOperand);
  if (x.empty() || llvm::is_contained(x, Value()))
    return {};
  // A clamp, unlike a maximum, joins the rescale in front of it.
  auto limit = [&](bool isLower) {
    for (auto [variable, other] :
         {std::pair(x[0], x[1]), std::pair(x[1], x[0])}) {
      std::optional<double> bound = getSplatValue(other);
      if (bound && std::isfinite(*bound) &&
          getTensorType(other).getNumElements() == 1 &&
          getTensorType(other).getRank() <= getTensorType(variable).getRank())
        return isLower ? clamp(variable, bound, std::nullopt)
                       : clamp(variable, std::nullopt, bound);
    }
    return isLower ? maximum(x[0], x[1]) : minimum(x[0], x[1]);
  };
  // These give the other operand in place of a NaN.
  auto limitNumbers = [&](bool isLower) {
    Value result = limit(isLower);
    for (auto [own, other] : {std::pair(x[0], x[1]), std::pair(x[1], x[0])})
      if (!isKnownNumber(own))
        result = select(compare(Relation::NotEqual, own, own), other, result);
    return result;
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::AddFOp) { return add(x[0], x[1]); })
      .Case([&](arith::SubFOp) { return sub(x[0], x[1]); })
      .Case([&](arith::MulFOp) { return mul(x[0], x[1]); })
      .Case([&](arith::DivFOp) { return div(x[0], x[1]); })
      .Case([&](arith::NegFOp) { return neg(x[0]); })
      .Case([&](arith::MaximumFOp) { return limit(/*isLower=*/true); })
      .Case([&](arith::MinimumFOp) { return limit(/*isLower=*/false); })
      .Case([&](arith::MaxNumFOp) { return limitNumbers(/*isLower=*/true); })
      .Case([&](arith::MinNumFOp) { return limitNumbers(/*isLower=*/false); })
      .Case([&](math::AbsFOp) { return abs(x[0]); })
      .Case([&](math::PowFOp) { return pow(x[0], x[1]); })
      .Case([&](math::CeilOp) { return round(Rounding::Ceil, x[0]); })
      .Case([&](math::FloorOp) { return round(Rounding::Floor, x[0]); })
      .Case(
          [&](math::RoundEvenOp) { return round(Rounding::NearestEven, x[0]); })
      .Case([&](math::TruncOp) { return round(Rounding::Trunc, x[0]); })
      .Case([&](math::RsqrtOp) {
        return div(scalar(1), apply(Function::Sqrt, x[0]));
      })
      .Default([&](Operation *) {
        // Our functions have the names that the math dialect gives them.
        std::optional<Function> function =
            symbolizeFunction(op->getName().stripDialect());
        return function && isa<math::MathDialect>(op->getDialect())
                   ? apply(*function, x[0])
                   : Value();
      });
}

Value LinalgRaiser::raiseSelect(arith::SelectOp op,
                                function_ref<Value(Value)> getOperand) {
  using enum arith::CmpFPredicate;
  auto test = op.getCondition().getDefiningOp<arith::CmpFOp>();
  if (!test)
    return {};
  Value lhs = test.getLhs(), rhs = test.getRhs();
  Value ifTrue = op.getTrueValue(), ifFalse = op.getFalseValue();
  arith::CmpFPredicate predicate = test.getPredicate();
  // Each unordered test is the opposite of an ordered one.
  static constexpr std::array kOpposites{
      std::pair(UGT, OLE), std::pair(UGE, OLT), std::pair(ULT, OGE),
      std::pair(ULE, OGT), std::pair(UNE, OEQ)};
  for (auto [unordered, ordered] : kOpposites) {
    if (predicate == unordered) {
      predicate = ordered;
      std::swap(ifTrue, ifFalse);
    }
  }
  if (predicate == OLT || predicate == OLE)
    std::swap(lhs, rhs);
  else if (predicate != OGT && predicate != OGE && predicate != OEQ)
    return {};

  // This is how a ReLU that lets NaN through is written.
  if (std::optional<double> bound = matchSplat(ifTrue);
      bound && std::isfinite(*bound) && predicate != OEQ) {
    if (lhs == ifFalse && matchSplat(rhs) == bound)
      return clamp(getOperand(ifFalse), std::nullopt, bound);
    if (rhs == ifFalse && matchSplat(lhs) == bound)
      return clamp(getOperand(ifFalse), bound, std::nullopt);
  }
  Relation relation = predicate == OGT || predicate == OLT
                          ? Relation::Greater
                          : Relation::GreaterOrEqual;
  Value left = getOperand(lhs), right = getOperand(rhs);
  Value holds =
      compare(predicate == OEQ ? Relation::Equal : relation, left, right);
  Value taken = getOperand(ifTrue);
  return select(holds, taken, getOperand(ifFalse));
}
