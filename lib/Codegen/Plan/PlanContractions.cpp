//===- PlanContractions.cpp - Record a plan for each contraction ----------===//

#include "ContractionPlan.h"
#include "KernelLoops.h"
#include "qtensor/Codegen/Passes.h"
#include "qtensor/Support/Cancellation.h"

#include "llvm/Support/xxhash.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_PLANCONTRACTIONSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// The packings that earlier entries have chosen, by a hash of the weights.
using Packings = DenseMap<uint64_t, ContractionPlan::Packing>;

static std::optional<uint64_t> hashWeights(const LoopNest &nest) {
  for (unsigned index : nest.getStepAccesses())
    if (ElementsAttr weights = nest.accesses[index].constant) {
      TypedArray values = TypedArray::fromAttr(weights);
      return llvm::xxh3_64bits(
          StringRef(values.getBytes().data(), values.getBytes().size()));
    }
  return std::nullopt;
}

/// Follows a packing of `earlier` if it can, and adds any other to `own`.
static void recordPlan(const LoopNest &nest, const Target &target,
                       bool isInBlock, const Packings &earlier, Packings &own) {
  exec::StoreOp store = nest.store;
  std::optional<uint64_t> weights = hashWeights(nest);
  if (weights && earlier.contains(*weights))
    if (std::optional<ContractionPlan> plan =
            llvm::expectedToOptional(ContractionPlan::choose(
                nest, target, isInBlock, earlier.at(*weights))))
      return store.setPlanAttr(plan->toAttr(nest));
  llvm::Expected<ContractionPlan> plan =
      ContractionPlan::choose(nest, target, isInBlock);
  if (plan && weights)
    own.insert({*weights, {plan->instruction, plan->tileColumns}});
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
    SmallVector<exec::ScheduleOp> schedules = exec::getSchedules(module);
    const Target *machine = Target::lookUp(target, module.getLoc());
    if (schedules.empty() || !machine)
      return signalPassFailure();
    SymbolTable kernels(module);
    Packings packings;
    for (exec::ScheduleOp schedule : schedules) {
      const Packings earlier = packings;
      SmallVector<Symbol> symbols = schedule.getSymbols();
      for (exec::LaunchOp launch : schedule.getLaunches()) {
        FailureOr<KernelLoops> loops = KernelLoops::build(
            kernels.lookup<func::FuncOp>(launch.getKernelName()), launch,
            symbols);
        if (failed(loops) || isCancelled(&getContext()))
          return signalPassFailure();
        for (const LoopNest &nest : loops->nests)
          if (needsPlan(nest))
            recordPlan(nest, *machine, launch.getBlockRows().has_value(),
                       earlier, packings);
      }
    }
  }
};
} // namespace
