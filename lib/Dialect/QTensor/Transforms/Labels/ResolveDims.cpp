//===- ResolveDims.cpp - Make first-class dims positional axes ------------===//

#include "../DeclaredGrids.h"
#include "Batching.h"
#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_RESOLVEDIMSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {

class Resolver {
public:
  explicit Resolver(DimSizes sizes) : sizes(std::move(sizes)) {}

  LogicalResult run(func::FuncOp function);

private:
  Batched lookUp(Value old) const { return batched.lookup_or(old, {old}); }

  void visit(Operation *op);
  Batched resolve(BindOp op);
  Batched resolve(OrderOp op);
  Batched resolve(IndexOp op);
  std::optional<Batched> contractProduct(DimRuleOpInterface sum);
  void appendFactors(Value old, SmallVectorImpl<Value> &factors);
  void reportBoundDims(Operation *op, ValueRange dims);

  DimSizes sizes;
  /// What each old tensor has become, if it has to be replaced.
  DenseMap<Value, Batched> batched;
  SmallVector<Operation *> replaced;
  bool hasFailed = false;
};

} // namespace

//===----------------------------------------------------------------------===//
// The ops on dims
//===----------------------------------------------------------------------===//

Batched Resolver::resolve(BindOp op) {
  TensorBuilder b(op);
  Batched input = lookUp(op.getInput());
  Lettering<Label> lettering;
  std::string letters = lettering.getAll(input.dims), positional;
  SmallVector<Axis> axes(
      getTensorType(input.value).getAxes().take_front(input.dims.size()));
  SetVector<Value> dims(llvm::from_range, input.dims);
  for (auto [axis, group] : llvm::zip_equal(op.getInput().getType().getAxes(),
                                            op.getGroupedDims())) {
    if (group.empty()) {
      positional += lettering.get(std::ssize(positional));
      letters += positional.back();
      axes.push_back({axis.size});
    }
    letters += lettering.getAll(group);
    for (Value dim : group)
      axes.push_back({sizes.at(dim)});
    dims.insert_range(group);
  }
  Factor bound{b.reshapeTo(input.value, axes), letters};
  bound.takeDiagonals(b);
  return {bound.alignTo(b, lettering.getAll(dims) + positional),
          llvm::to_vector(dims)};
}

Batched Resolver::resolve(OrderOp op) {
  Batched input = lookUp(op.getInput()), result = input;
  for (Value dim : op.getDims()) {
    if (llvm::count(op.getDims(), dim) != 1) {
      op.emitOpError() << "lists the dim " << describeDims(dim) << " twice";
      return {};
    }
    if (!llvm::is_contained(input.dims, dim)) {
      op.emitOpError() << "needs a tensor that has the dim "
                       << describeDims(dim) << ", but this one has "
                       << describeDims(input.dims);
      return {};
    }
    llvm::erase(result.dims, dim);
  }

  TensorBuilder b(op);
  Lettering<Label> lettering;
  std::string positional =
      getPositionLetters(lettering, op.getInput().getType().getRank());
  std::string order = lettering.getAll(result.dims);
  order += lettering.getAll(op.getDims()) + positional;
  SmallVector<Axis> axes;
  for (Value dim : result.dims)
    axes.push_back({sizes.at(dim)});
  llvm::append_range(axes, op.getType().getAxes());
  result.value = b.reshapeTo(
      input.toFactor(lettering, positional).alignTo(b, order), axes);
  return result;
}

Batched Resolver::resolve(IndexOp op) {
  auto size = sizes.find(op.getDim());
  if (size == sizes.end()) {
    op.emitError() << "the dim " << describeDims(op.getDim())
                   << " is used as a tensor, so it needs a size";
    return {};
  }
  return {TensorBuilder(op).iota(1, 0, size->second), {op.getDim()}};
}

//===----------------------------------------------------------------------===//
// Multiply, then sum
//===----------------------------------------------------------------------===//

/// Takes a product apart, but for the factors that are products no larger than
/// one of their own. Those are cheap, and may spell out a quantizer.
void Resolver::appendFactors(Value old, SmallVectorImpl<Value> &factors) {
  constexpr size_t kMaxFactors = 8;
  auto count = [&](Value tensor) {
    return getTensorType(lookUp(tensor).value).getNumElements();
  };
  SmallVector<Value> own;
  auto product = old.getDefiningOp<MulOp>();
  if (product && product->hasOneUse())
    for (Value operand : product->getOperands())
      appendFactors(operand, own);
  if (own.empty() || own.size() > kMaxFactors ||
      llvm::any_of(own, [&](Value part) { return count(part) == count(old); }))
    own = {old};
  llvm::append_range(factors, own);
}

std::optional<Batched> Resolver::contractProduct(DimRuleOpInterface sum) {
  QTensorType type = getTensorType(sum->getResult(0));
  auto order = sum->getOperand(0).getDefiningOp<OrderOp>();
  auto product = order ? order.getInput().getDefiningOp<MulOp>() : nullptr;
  DimRule rule = *sum.getDimRule();
  if (!product || type.hasCodes() || rule.isPadded())
    return std::nullopt;

  // Each axis must be summed as a whole, or be left as it is.
  Lettering<Label> lettering;
  std::string positional =
      getPositionLetters(lettering, product.getType().getRank());
  SmallVector<std::string> axisLetters;
  for (ValueRange group : order.getGroupedDims())
    axisLetters.push_back(lettering.getAll(group));
  for (char letter : positional)
    axisLetters.emplace_back(1, letter);
  SmallVector<Size> window = llvm::map_to_vector(
      rule.operands.front(), [&](const DimRule::OperandAxis &axis) {
        DimRule::Factor factor = rule.factors[axis.factors.front()];
        return factor.kind == DimRule::Factor::Kind::Reduction ? factor.size
                                                               : 1;
      });
  for (const DimRule::Window &sliding : rule.windows)
    window[sliding.axis] = rule.factors[sliding.tap].size;
  SmallVector<Value> dims = lookUp(order).dims;
  std::string result = lettering.getAll(dims);
  for (auto [letters, taps, before, after] : llvm::zip_equal(
           axisLetters, window, order.getType().getSizes(), type.getSizes())) {
    if (taps == 1 && after == before)
      result += letters;
    else if (before != taps)
      return std::nullopt;
  }

  TensorBuilder b(sum);
  SmallVector<Value> operands;
  for (Value operand : product->getOperands())
    appendFactors(operand, operands);
  SmallVector<Factor> factors;
  for (Value old : operands) {
    Factor &factor =
        factors.emplace_back(lookUp(old).toFactor(lettering, positional));
    factor.dropBroadcasts(b, [&](char letter) {
      size_t axis = positional.find(letter);
      return axis == std::string::npos
                 ? getTensorType(factor.value)
                       .getSizes()[factor.letters.find(letter)]
                 : product.getType().getSizes()[axis];
    });
  }
  SmallVector<Size> kept =
      llvm::map_to_vector(dims, [&](Value dim) { return sizes.at(dim); });
  llvm::append_range(kept, type.getSizes());
  return Batched{b.reshape(emitEinsum(b, std::move(factors), result), kept),
                 dims};
}

//===----------------------------------------------------------------------===//
// The function
//===----------------------------------------------------------------------===//

void Resolver::reportBoundDims(Operation *op, ValueRange dims) {
  hasFailed = true;
  InFlightDiagnostic error = op->emitError();
  if (op->hasTrait<UsesNames>())
    error << "run qtensor-infer-names first: this tensor has the dims ";
  else if (isa<func::ReturnOp>(isPin(op) ? *op->user_begin() : op))
    error << "a result must be ordered first, but has the dims ";
  else if (isa<WhileOp, YieldOp>(op))
    error << "a loop cannot carry a tensor that has the dims ";
  else
    error << "a tensor must be ordered before another dialect takes it, but "
             "has the dims ";
  error << describeDims(dims);
}

void Resolver::visit(Operation *op) {
  SmallVector<Batched> operands;
  for (Value operand : op->getOperands())
    operands.push_back(lookUp(operand));
  bool isPoisoned =
      llvm::any_of(operands, [](const Batched &own) { return !own.value; });
  SmallVector<Value> dims = uniteDims(operands);
  if ((!isa<DimRuleOpInterface>(op) && !op->hasTrait<UsesDims>()) ||
      isPin(op)) {
    if (!isPoisoned && isa<FailIfOp>(op))
      op->setOperand(0, operands.front().value);
    else if (!isPoisoned && !dims.empty())
      reportBoundDims(op, dims);
    return;
  }

  Operation *previous = op->getPrevNode();
  std::optional<Batched> result;
  if (isPoisoned || isa<DimOp>(op))
    result = {isPoisoned ? Value() : op->getResult(0)};
  else if (isSum(op))
    result = contractProduct(cast<DimRuleOpInterface>(op));
  else
    result = TypeSwitch<Operation *, std::optional<Batched>>(op)
                 .Case<BindOp, OrderOp, IndexOp>(
                     [&](auto own) { return resolve(own); })
                 .Default([](Operation *) { return std::nullopt; });
  if (!result && !dims.empty())
    result = batchOp(op, operands, sizes);
  if (!result)
    return;
  passOnExactMark(op, previous);
  hasFailed |= !result->value;
  batched[op->getResult(0)] = std::move(*result);
  replaced.push_back(op);
}

LogicalResult Resolver::run(func::FuncOp function) {
  DeclaredGridKeeper keeper(function);
  walkInOrder(function.getBody(), [&](Operation *op) { visit(op); });
  if (hasFailed)
    return failure();
  // Those that are left to use an old tensor have no dims, and nor has it.
  for (Operation *op : llvm::reverse(replaced)) {
    if (!isa<DimOp>(op))
      op->getResult(0).replaceAllUsesWith(lookUp(op->getResult(0)).value);
    op->erase();
  }
  // Such as a product that a contraction has taken in.
  if (!replaced.empty())
    eraseDeadOps(function);
  return success();
}

namespace {
struct ResolveDims final : qtensor::impl::ResolveDimsPassBase<ResolveDims> {
  void runOnOperation() override {
    auto transform = [](func::FuncOp function) {
      FailureOr<DimSizes> sizes = unifyDimSizes(function);
      return failed(sizes) ? failure()
                           : Resolver(std::move(*sizes)).run(function);
    };
    if (failed(
            transformFunctions(getOperation(), Precondition::None, transform)))
      signalPassFailure();
  }
};
} // namespace
