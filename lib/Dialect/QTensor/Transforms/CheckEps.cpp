//===- CheckEps.cpp - Report where eps is contradicted or lost ------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_CHECKEPSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {

/// Knows where each eps came from, and which values are used unquantized.
class EpsProvenance {
public:
  explicit EpsProvenance(Operation *function) {
    Block &body = cast<func::FuncOp>(function).front();
    for (Operation &op : body.without_terminator())
      recordOrigin(op.getResult(0));
    for (Operation &op : llvm::reverse(body))
      if (isa<func::ReturnOp, ConvOp, ContractOp>(op) ||
          (!isa<QuantizeOp>(op) && isUsedUnquantized(op.getResult(0))))
        usedUnquantized.insert_range(op.getOperands());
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
    if (isa<QuantizeOp>(op))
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
    func::FuncOp function = getOperation();
    if (!hasQTensors(function))
      return;
    if (failed(verifyEpsInferred(function)))
      return signalPassFailure();
    const auto &provenance = getAnalysis<EpsProvenance>();
    for (auto op : function.getOps<EpsLawOpInterface>()) {
      Grid law = op.inferGrid();
      checkDeclaredGrid(op, law);
      if (!law && op->hasTrait<OperandEpsMustAgree>())
        checkAgreement(op, provenance);
      if (!law && isa<ConvOp, ContractOp>(op))
        checkFloatContraction(op, provenance);
    }
    markAllAnalysesPreserved();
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
                      << op->getName().stripDialect() << " gives "
                      << (law ? describeEps(law.eps) : "none");
    else if (!declared.range.contains(law.range))
      reportError(op) << "the result is declared with range ["
                      << declared.range.low << ", " << declared.range.high
                      << "], but " << op->getName().stripDialect() << " gives ["
                      << law.range.low << ", " << law.range.high << "]";
  }

  void checkAgreement(Operation *op, const EpsProvenance &provenance) {
    if (!provenance.isUsedUnquantized(op->getResult(0)) ||
        !llvm::all_of(op->getOperands(),
                      [](Value operand) { return getGrid(operand).eps; }))
      return;
    Value first = op->getOperand(0);
    for (Value other : op->getOperands()) {
      Grid lhs = getGrid(first), rhs = getGrid(other);
      if (stepsAgree(lhs.eps, rhs.eps, lhs.range + rhs.range))
        continue;
      InFlightDiagnostic diag = reportUnlessLenient(op);
      diag << "eps is lost: this " << op->getName().stripDialect()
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

  /// Whether `value` is a constant, perhaps quantized and rearranged.
  static bool isWeight(Value value) {
    Operation *op = value.getDefiningOp();
    while (op && op->getNumOperands() == 1)
      op = op->getOperand(0).getDefiningOp();
    return isa_and_present<ConstantOp>(op);
  }

  void checkFloatContraction(Operation *op, const EpsProvenance &provenance) {
    Value input = op->getOperand(0), weight = op->getOperand(1);
    if (!isWeight(weight))
      std::swap(input, weight);
    // Float weights are the model's own choice, and no fallback of ours.
    if (!isWeight(weight) || (!strict && !getGrid(weight)))
      return;

    InFlightDiagnostic diag = reportUnlessLenient(op);
    diag << "this " << (isa<ConvOp>(op) ? "convolution" : "matmul")
         << " is left in float: ";
    if (!getGrid(weight)) {
      diag << "its weights are not quantized";
    } else if (!getGrid(input)) {
      diag << "its input has no eps; put a quantizer in front of it";
      diag.attachNote(provenance.getOrigin(input).getLoc())
          << "the input has had no eps since here";
    } else {
      diag << "an eps varies along an axis that is summed over, or the sum "
              "needs more than 48 bits";
    }
  }
};

} // namespace
