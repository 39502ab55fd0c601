//===- InferNames.cpp - Infer and check the names of axes -----------------===//

#include "../DeclaredGrids.h"
#include "qtensor/Dialect/QTensor/IR/Einsum.h"
#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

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

/// Returns the loop of `op` that an axis of an operand runs along, or would if
/// it did not broadcast.
static std::optional<int64_t> getLoop(OpOperand &operand, int64_t axis) {
  Operation *op = operand.getOwner();
  if (isa<ConvOp, ContractOp>(op))
    return cast<DimRuleOpInterface>(op).getDimRule()->getLoop(
        operand.getOperandNumber(), axis);
  bool isOwn = TypeSwitch<Operation *, bool>(op)
                   .Case<ConcatOp, GatherOp>(
                       [&](auto joined) { return axis == joined.getAxis(); })
                   .Default([](Operation *) { return false; });
  return isOwn ? std::nullopt : std::optional(axis);
}

static LogicalResult checkPairedAxes(Operation *op) {
  DenseMap<int64_t, SmallVector<std::pair<Value, Axis>>> loops;
  for (OpOperand &operand : op->getOpOperands()) {
    if (isa<DimType>(operand.get().getType()))
      continue;
    for (auto [index, axis] : llvm::enumerate(getAxes(operand.get()))) {
      std::optional<int64_t> loop =
          axis.name ? getLoop(operand, static_cast<int64_t>(index))
                    : std::nullopt;
      if (!loop)
        continue;
      for (auto [earlier, other] : loops[*loop]) {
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
                     << getAxes(operand.get());
      }
      loops[*loop].emplace_back(operand.get(), axis);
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
  if (auto inference = dyn_cast<InferAxesOpInterface>(op))
    return success(succeeded(checkPairedAxes(op)) &&
                   succeeded(refineResult(op, *inference.inferAxes())));
  if (auto loop = dyn_cast<WhileOp>(op)) {
    for (auto [first, argument, result] :
         llvm::zip_equal(loop.getInitial(), loop.getBody()->getArguments(),
                         loop.getResults())) {
      setAxes(argument, getAxes(first));
      setAxes(result, getAxes(first));
    }
  } else if (auto reshape = dyn_cast<ReshapeOp>(op)) {
    SmallVector<Axis> axes(getAxes(reshape));
    carryNames(getAxes(reshape.getInput()), axes);
    setAxes(reshape, axes);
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
  function.front().walk<WalkOrder::PreOrder>([&](Operation *op) {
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
  std::optional<DeclaredGridKeeper> keeper(function);
  for (auto [old, result] : lowered) {
    // The last names that a tensor is given are the ones that it shows.
    if (result.getDefiningOp() && !result.getDefiningOp<WhileOp>() &&
        llvm::any_of(getAxes(old), std::mem_fn(&Axis::name)))
      setAxes(result, getAxes(old));
    old.replaceAllUsesWith(result);
    old.getDefiningOp()->erase();
  }
  keeper.reset();
  refreshSignature(function);
  return lowered.empty() ? success() : recognizeQuantizers(function);
}

namespace {
struct InferNames final : qtensor::impl::InferNamesPassBase<InferNames> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!hasQTensors(function) ||
        function->hasAttr(QTensorDialect::kNamesCheckedAttrName))
      return;
    if (failed(verifyOnlyQTensorOps(function)) ||
        failed(NameResolver().run(function)))
      signalPassFailure();
  }
};
} // namespace
