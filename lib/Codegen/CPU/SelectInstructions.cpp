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
    const Target *machine = Target::lookUp(target, getOperation().getLoc());
    if (!machine)
      return signalPassFailure();
    RewritePatternSet first(&getContext()), second(&getContext()),
        third(&getContext()), fourth(&getContext());
    populateDotPatterns(first, *machine);
    populateLookupPatterns(first, *machine);
    populateWideningPatterns(first);
    populateNarrowingPatterns(second, *machine);
    populateConversionPatterns(third, *machine);
    populateEmulationPatterns(fourth, *machine);
    for (RewritePatternSet *patterns : {&first, &second, &third, &fourth})
      if (failed(applyPatternsGreedily(getOperation(), std::move(*patterns))))
        return signalPassFailure();
  }
};
} // namespace
