//===- PlanContractions.cpp - Record a plan for each contraction ----------===//

#include "ContractionPlan.h"
#include "KernelLoops.h"
#include "qtensor/Codegen/Passes.h"
#include "qtensor/Support/Cancellation.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_PLANCONTRACTIONSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static void recordPlan(const LoopNest &nest, const Target &target,
                       bool isInBlock) {
  exec::StoreOp store = nest.store;
  llvm::Expected<ContractionPlan> plan =
      ContractionPlan::choose(nest, target, isInBlock);
  if (plan)
    return store.setPlanAttr(plan->toAttr(nest));
  std::string reason = toString(plan.takeError());
  store.setUnplanned(reason);
  emitRemark(store.getLoc())
      << "this contraction uses no matrix instruction of " << target.name
      << ", because " << reason;
}

namespace {
struct PlanContractions final
    : qtensor::impl::PlanContractionsPassBase<PlanContractions> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    exec::ScheduleOp schedule = exec::getSchedule(module);
    const Target *machine = Target::lookUp(target, module.getLoc());
    if (!schedule || !machine)
      return signalPassFailure();
    SymbolTable kernels(module);
    SmallVector<Symbol> symbols = schedule.getSymbols();
    for (exec::LaunchOp launch : schedule.getLaunches()) {
      FailureOr<KernelLoops> loops = KernelLoops::build(
          kernels.lookup<func::FuncOp>(launch.getKernelName()), launch,
          symbols);
      if (failed(loops) || isCancelled(&getContext()))
        return signalPassFailure();
      for (const LoopNest &nest : loops->nests)
        if (needsPlan(nest))
          recordPlan(nest, *machine, launch.getBlockRows().has_value());
    }
  }
};
} // namespace
