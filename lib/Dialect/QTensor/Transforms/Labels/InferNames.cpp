//===- InferNames.cpp - Infer and check the names of axes -----------------===//

#include "../DeclaredGrids.h"
#include "qtensor/Dialect/QTensor/IR/Einsum.h"
#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace mlir::qtensor {
#define GEN_PASS_DEF_INFERNAMESPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static ArrayRef<Axis> getAxes(Value value) {
  return getTensorType(value).getAxes();
}

static void setAxes(Value value, ArrayRef<Axis> axes) {
  value.setType(getTensorType(value).withAxes(axes));
}

//===----------------------------------------------------------------------===//
// Checking
//===----------------------------------------------------------------------===//

/// Checks the names of the operands' axes that the rule of `op` pairs.
static LogicalResult checkPairedAxes(DimRuleOpInterface op) {
  DimRule rule = *op.getDimRule();
  std::map<DimRule::Factors, SmallVector<std::pair<Value, Axis>>> paired;
  for (auto [operand, uses] :
       llvm::zip_equal(op->getOperands(), rule.operands)) {
    for (auto [axis, use] : llvm::zip_equal(getAxes(operand), uses)) {
      if (!axis.name || use.factors.empty() ||
          use.access == DimRule::OperandAxis::Access::Remapped)
        continue;
      for (auto [earlier, other] : paired[use.factors]) {
        bool isSameName = axis.name == other.name;
        if (isSameName ? axis.size == other.size
                       : axis.size == 1 || other.size == 1)
          continue;
        InFlightDiagnostic error = op->emitOpError();
        if (isSameName)
          error << "finds two sizes for the name '" << axis.name.getValue();
        else
          error << "pairs the axes '" << other.name.getValue() << "' and '"
                << axis.name.getValue();
        return error << "'; the axes are " << getAxes(earlier) << " and "
                     << getAxes(operand);
      }
      paired[use.factors].emplace_back(operand, axis);
    }
  }
  return success();
}

/// Adds the names of `inferred` to those that the result of `op` declares.
static LogicalResult refineResult(Operation *op, ArrayRef<Axis> inferred) {
  SmallVector<Axis> axes(getAxes(op->getResult(0)));
  auto isCompatible = [](Axis own, Axis other) {
    return own.size == other.size && (!own.name || !other.name ||
                                      own.name == other.name || own.size == 1);
  };
  if (!llvm::equal(axes, inferred, isCompatible))
    return op->emitOpError()
           << "gives " << inferred << ", but its result has " << ArrayRef(axes);
  for (auto [index, axis] : llvm::enumerate(inferred))
    offerName(axes, index, axis.name);
  setAxes(op->getResult(0), axes);
  return success();
}

/// Names the result of an op that finds its axes by position.
static LogicalResult inferResult(Operation *op) {
  if (auto ruled = dyn_cast<DimRuleOpInterface>(op);
      ruled && failed(checkPairedAxes(ruled)))
    return failure();
  if (auto inference = dyn_cast<InferAxesOpInterface>(op);
      inference && !isPin(op))
    return refineResult(op, *inference.inferAxes());
  if (auto loop = dyn_cast<WhileOp>(op)) {
    for (auto [first, argument, result] :
         llvm::zip_equal(loop.getInitial(), loop.getBody()->getArguments(),
                         loop.getResults())) {
      setAxes(argument, getAxes(first));
      setAxes(result, getAxes(first));
    }
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Lowering
//===----------------------------------------------------------------------===//

namespace {

class NameResolver {
public:
  LogicalResult run(func::FuncOp function);

private:
  /// Returns the tensor that will take the place of `old`.
  Value lookUp(Value old) const {
    Value result = lowered.lookup(old);
    return result ? result : old;
  }

  Value lower(NameOp op) { return lookUp(op.getInput()); }
  Value lower(DotOp op);
  template <typename MoveOp>
  Value lower(MoveOp op);
  template <typename OpTy>
  LogicalResult visitByName(OpTy op);

  /// A tensor that is only renamed has one type for all of its users once it is
  /// replaced, so that waits until they have been checked.
  llvm::MapVector<Value, Value> lowered;
};

} // namespace

template <typename MoveOp>
Value NameResolver::lower(MoveOp op) {
  TensorBuilder b(op);
  return b.reshapeTo(b.transpose(lookUp(op.getInput()), op.getPermutation()),
                     getAxes(op));
}

Value NameResolver::lower(DotOp op) {
  Lettering<Attribute> lettering;
  std::string over = lettering.getAll(op.getOver()), result;
  SmallVector<Factor> factors;
  for (Value operand : op.getOperands()) {
    std::string letters = lettering.getAll(
        llvm::map_range(getAxes(operand), std::mem_fn(&Axis::name)));
    for (char letter : letters)
      if (!llvm::is_contained(over + result, letter))
        result += letter;
    factors.push_back({lookUp(operand), letters});
  }
  TensorBuilder b(op);
  Operation *previous = op->getPrevNode();
  Value product = emitEinsum(b, std::move(factors), result);
  passOnExactMark(op, previous);
  return product;
}

template <typename OpTy>
LogicalResult NameResolver::visitByName(OpTy op) {
  FailureOr<SmallVector<Axis>> axes = op.inferAxes();
  if (failed(axes) || failed(refineResult(op, *axes)))
    return failure();
  Value result = lower(op);
  lowered[op] = result;
  return success(result != nullptr);
}

LogicalResult NameResolver::run(func::FuncOp function) {
  bool hasFailed = false;
  walkInOrder(function.getBody(), [&](Operation *op) {
    hasFailed |= failed(TypeSwitch<Operation *, LogicalResult>(op)
                            .Case<NameOp, AlignOp, RegroupOp, DotOp>(
                                [&](auto own) { return visitByName(own); })
                            .Default(inferResult));
  });
  if (hasFailed)
    return failure();
  if (hasLabelOps(function))
    function->setDiscardableAttr(QTensorDialect::kNamesCheckedAttrName,
                                 UnitAttr::get(function.getContext()));
  DeclaredGridKeeper keeper(function);
  for (auto [old, result] : lowered) {
    // The last names that a tensor is given are the ones that it shows.
    if (result.getDefiningOp<InferAxesOpInterface>() &&
        !isPin(result.getDefiningOp()) &&
        llvm::any_of(getAxes(old), std::mem_fn(&Axis::name)))
      setAxes(result, getAxes(old));
    old.replaceAllUsesWith(result);
    old.getDefiningOp()->erase();
  }
  return success();
}

namespace {
struct InferNames final : qtensor::impl::InferNamesPassBase<InferNames> {
  void runOnOperation() override {
    auto transform = [](func::FuncOp function) {
      return function->hasAttr(QTensorDialect::kNamesCheckedAttrName)
                 ? success()
                 : NameResolver().run(function);
    };
    if (failed(
            transformFunctions(getOperation(), Precondition::None, transform)))
      signalPassFailure();
  }
};
} // namespace
