//===- SelectInstructions.cpp - Lower what differs among CPUs -------------===//

#include "Instructions.h"
#include "qtensor/Codegen/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_SELECTCPUINSTRUCTIONSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {
struct SelectCPUInstructions final
    : qtensor::impl::SelectCPUInstructionsPassBase<SelectCPUInstructions> {
  using Base::Base;

  void runOnOperation() override {
    const auto *machine =
        Target::lookUp<CPUTarget>(target, getOperation().getLoc());
    if (!machine)
      return signalPassFailure();
    // The sets take turns, since each would break up what an earlier one
    // matches.
    std::vector<RewritePatternSet> rounds;
    populateExecPatterns(rounds.emplace_back(&getContext()), *machine);
    populateSimplifyingPatterns(rounds.back());
    machine->populatePatterns(rounds, &getContext());
    if (!machine->core.hasFusedMultiplyAdd)
      populateEmulationPatterns(rounds.emplace_back(&getContext()));
    for (RewritePatternSet &patterns : rounds)
      if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
        return signalPassFailure();
  }
};
} // namespace
