//===- CheckEps.cpp - Report where eps is contradicted or lost ------------===//

#include "../DeclaredGrids.h"
#include "../Views.h"
#include "qtensor/Dialect/QTensor/Transforms/FloatReasons.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace mlir::qtensor {
#define GEN_PASS_DEF_CHECKEPSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static StringRef describeJoin(Operation *op) {
  return isa<SelectOp>(op) ? "where or branch" : op->getName().stripDialect();
}

/// Returns the operands of `op` whose steps must agree, which a condition is
/// not.
static ValueRange getAgreeingOperands(Operation *op) {
  size_t numCopied = getCopiedOperands(op).size();
  return numCopied == 0 ? op->getOperands()
                        : op->getOperands().take_back(numCopied);
}

namespace {

/// Knows where each eps came from, and which values are used unquantized.
class EpsProvenance {
public:
  explicit EpsProvenance(Operation *function) {
    function->walk([&](Operation *op) {
      llvm::for_each(op->getResults(),
                     [&](Value result) { recordOrigin(result); });
    });
    function->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      bool passesOn = !isa<QuantizeOp, CompareOp>(op) &&
                      llvm::any_of(op->getResults(), [&](Value result) {
                        return isUsedUnquantized(result);
                      });
      // What a run-time step is chosen from gets quantized.
      if (passesOn || !isQTensorOp(op) || isa<YieldOp, ToBuiltinOp>(op) ||
          isSumOfProducts(op))
        usedUnquantized.insert_range(
            op->getOperands().drop_back(isa<ScaleOp>(op)));
    });
  }

  /// Returns the value at which `value`'s eps was last set, changed or lost.
  Value getOrigin(Value value) const { return origins.lookup_or(value, value); }

  /// Whether `value` reaches a result or a contraction without a quantizer.
  bool isUsedUnquantized(Value value) const {
    return usedUnquantized.contains(value);
  }

private:
  void recordOrigin(Value result) {
    Operation *op = result.getDefiningOp();
    if (isa<QuantizeOp>(op) || !isQTensorOp(op))
      return;
    for (Value operand : op->getOperands()) {
      if (getGrid(operand).eps == getGrid(result).eps &&
          !operand.getDefiningOp<ConstantOp>()) {
        origins[result] = getOrigin(operand);
        return;
      }
    }
  }

  DenseMap<Value, Value> origins;
  DenseSet<Value> usedUnquantized;
};

struct CheckEps final : qtensor::impl::CheckEpsPassBase<CheckEps> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> functions =
        getFunctions(getOperation(), Precondition::EpsInferred);
    if (failed(functions))
      return signalPassFailure();
    for (func::FuncOp function : *functions)
      check(function);
    markAllAnalysesPreserved();
  }

  void check(func::FuncOp function) {
    EpsProvenance provenance(function);
    function.walk([&](WhileOp loop) { checkCarriedGrids(loop); });
    function.walk([&](EpsLawOpInterface op) {
      Grid law = op.inferGrid();
      checkDeclaredGrid(op, law);
      if (!law && op->hasTrait<OperandEpsMustAgree>()) {
        checkAgreement(op, provenance);
        checkRunTimeSteps(op, provenance);
      }
      if (!law && isSumOfProducts(op) && computesInFloat(op))
        checkFloatContraction(op, provenance);
      TypeSwitch<Operation *>(op).Case<GatherOp, ScatterOp>(
          [&](auto indexing) { checkIndices(indexing, provenance); });
    });
  }

  InFlightDiagnostic reportError(Operation *op) {
    signalPassFailure();
    return emitError(op->getLoc());
  }

  InFlightDiagnostic reportUnlessLenient(Operation *op) {
    return strict ? reportError(op) : emitWarning(op->getLoc());
  }

  void checkDeclaredGrid(Operation *op, Grid law) {
    Grid declared = getGrid(op->getResult(0));
    if (!declared)
      return;
    if (!law || !stepsAgree(declared.eps, law.eps, law.range))
      reportError(op) << "the result is declared with eps "
                      << describeEps(declared.eps) << ", but "
                      << getDeclaringOpName(op) << " gives "
                      << (law ? describeEps(law.eps) : "none");
    else if (!declared.range.contains(law.range))
      reportError(op) << "the result is declared with range ["
                      << declared.range.low << ", " << declared.range.high
                      << "], but " << getDeclaringOpName(op) << " gives ["
                      << law.range.low << ", " << law.range.high << "]";
  }

  void checkCarriedGrids(WhileOp loop) {
    for (auto [result, first, next] : llvm::zip_equal(
             loop.getResults(), loop.getInitial(), loop.getYield().getNext())) {
      Grid carried = getGrid(result);
      auto fits = [&](Value value) {
        Grid own = getGrid(value);
        if (!own)
          return carried.range.contains({}) && isZeros(value);
        return stepsAgree(carried.eps, own.eps, own.range) &&
               carried.range.contains(own.range);
      };
      if (carried && (!fits(first) || !fits(next)))
        reportError(loop) << "a carried tensor is declared with a grid of eps "
                          << describeEps(carried.eps)
                          << ", which does not hold its values in every round";
    }
  }

  void checkAgreement(Operation *op, const EpsProvenance &provenance) {
    ValueRange operands = getAgreeingOperands(op);
    if (!provenance.isUsedUnquantized(op->getResult(0)) ||
        !llvm::all_of(operands, [](Value value) { return getGrid(value).eps; }))
      return;
    Value first = operands.front();
    for (Value other : operands) {
      Grid lhs = getGrid(first), rhs = getGrid(other);
      if (stepsAgree(lhs.eps, rhs.eps, lhs.range + rhs.range))
        continue;
      InFlightDiagnostic diag = reportUnlessLenient(op);
      diag << "eps is lost: this " << describeJoin(op)
           << " has operands of eps " << describeEps(lhs.eps) << " and "
           << describeEps(rhs.eps)
           << ", and no quantizer follows; quantize the result, or give both "
              "operands one scale";
      for (Value operand : {first, other})
        diag.attachNote(provenance.getOrigin(operand).getLoc())
            << "eps " << describeEps(getGrid(operand).eps)
            << " comes from here";
      return;
    }
  }

  void checkRunTimeSteps(Operation *op, const EpsProvenance &provenance) {
    ValueRange operands = getAgreeingOperands(op);
    auto first = operands.front().getDefiningOp<ScaleOp>();
    auto last = operands.back().getDefiningOp<ScaleOp>();
    if (!first || !last || isSameTensor(first.getStep(), last.getStep()) ||
        !provenance.isUsedUnquantized(op->getResult(0)))
      return;
    InFlightDiagnostic diag = reportUnlessLenient(op);
    diag << "eps is lost: this " << describeJoin(op)
         << " has operands of two different run-time steps, and no quantizer "
            "follows; quantize the result";
    for (ScaleOp scale : {first, last})
      diag.attachNote(scale.getStep().getLoc()) << "one step comes from here";
  }

  void checkFloatContraction(Operation *op, const EpsProvenance &provenance) {
    std::optional<WeightedOperands> operands = findWeights(op);
    // Float weights are the model's own choice, and no fallback of ours. So are
    // the float inputs of weights with a step for each block.
    auto blocks = dyn_cast<ContractBlocksOp>(op);
    bool hasBlockSteps = blocks && blocks.getSteps().getType().getSize(1) != 1;
    if (!operands || (!strict && (!operands->areQuantized || hasBlockSteps)))
      return;
    InFlightDiagnostic diag = reportUnlessLenient(op);
    diag << "this " << (isa<ConvOp>(op) ? "convolution" : "matmul")
         << " is left in float: " << explainFloatContraction(op);
    if (getGrid(operands->weights) && !getGrid(operands->input))
      diag.attachNote(provenance.getOrigin(operands->input).getLoc())
          << "the input has had no eps since here";
  }

  template <typename OpTy>
  void checkIndices(OpTy op, const EpsProvenance &provenance) {
    Grid grid = getGrid(op.getIndices());
    int64_t size =
        op.getInput().getType().getSize(op.getAxis()).getUpperBound();
    bool areWhole = grid.hasUnitSteps();
    if (areWhole && Interval{0, size - 1}.contains(grid.range))
      return;
    InFlightDiagnostic diag = reportError(op);
    diag << "these indices must be whole numbers from 0 to " << size - 1;
    if (areWhole)
      diag << ", but may be from " << grid.range.low << " to "
           << grid.range.high;
    diag << "; clamp them first";
    diag.attachNote(provenance.getOrigin(op.getIndices()).getLoc())
        << "they come from here";
  }
};

} // namespace
