//===- PrintRules.cpp - Show what each op states --------------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_PRINTRULESPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static std::string listOperands(MutableArrayRef<OpOperand> operands) {
  return llvm::join(llvm::map_range(operands,
                                    [](OpOperand &use) {
                                      return std::to_string(
                                          use.getOperandNumber());
                                    }),
                    " ");
}

static std::string describeAlgebra(AlgebraOpInterface op) {
  SmallVector<std::string> facts;
  if (isa<PointwiseOpInterface>(*op))
    facts.push_back("pointwise");
  if (!op.getCopiedOperands().empty())
    facts.push_back("copies " + listOperands(op.getCopiedOperands()));
  if (op->hasTrait<IsView>())
    facts.push_back("view");
  NDArray positive({}, 1);
  if (op.isMonotonicIn(0, /*constant=*/nullptr))
    facts.push_back("monotonic");
  else if (op.isMonotonicIn(0, &positive))
    facts.push_back("monotonic under a positive constant");
  if (Homogeneity scaling = op.getHomogeneity(); !scaling.operands.empty())
    facts.push_back(
        llvm::formatv("{0}homogeneous in {1}{2}",
                      scaling.needsPositiveFactor ? "positively " : "",
                      scaling.isPerOperand ? "each of " : "",
                      listOperands(scaling.operands)));
  return llvm::join(facts, ", ");
}

namespace {
struct PrintRules final : qtensor::impl::PrintRulesPassBase<PrintRules> {
  void runOnOperation() override {
    getOperation()->walk([](DimRuleOpInterface op) {
      std::string algebra = describeAlgebra(cast<AlgebraOpInterface>(*op));
      llvm::outs() << op->getName() << ' ' << *op.getDimRule()
                   << (algebra.empty() ? "" : " ") << algebra << '\n';
    });
    markAllAnalysesPreserved();
  }
};
} // namespace
