//===- FuseRows.cpp - Merge kernels that work on the same rows ------------===//

#include "../Plan/KernelLoops.h"
#include "../Tiles/RowGroup.h"
#include "qtensor/Codegen/Passes.h"

#include <list>

namespace mlir::qtensor {
#define GEN_PASS_DEF_FUSEROWSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

using Steps = std::list<Step>;

/// A group stops looking after this many others, which keeps the search linear.
constexpr size_t kMaxPassed = 16;

static bool conflictsWithAny(const Step &step,
                             ArrayRef<Steps::iterator> others) {
  return llvm::any_of(others, [&](Steps::iterator other) {
    return step.conflictsWith(*other);
  });
}

namespace {
/// A group, and how the schedule has to change for it.
struct Fusion {
  RowGroup group;
  Steps::iterator last;
  /// What needs the group but cannot join it has to wait until after it.
  SmallVector<Steps::iterator> delayed = {};

  size_t size() const { return group.getSteps().size(); }
};
} // namespace

static Fusion grow(Steps &steps, Steps::iterator seed, size_t blockAxis) {
  Fusion fusion{RowGroup(*seed, blockAxis), seed};
  RowGroup &group = fusion.group;
  SmallVector<Steps::iterator> passed;
  for (auto step = seed; step != steps.begin() && passed.size() < kMaxPassed;) {
    --step;
    if (!group.conflictsWith(*step) || conflictsWithAny(*step, passed) ||
        !group.tryAdd(*step, /*isFirst=*/true))
      passed.push_back(step);
  }

  SmallVector<Steps::iterator> waiting;
  size_t numPassed = 0;
  for (auto step = std::next(seed);
       step != steps.end() && numPassed < kMaxPassed; ++step) {
    bool isBlocked = conflictsWithAny(*step, waiting);
    if (!isBlocked && group.tryAdd(*step, /*isFirst=*/false)) {
      fusion.last = step;
      fusion.delayed = waiting;
      continue;
    }
    ++numPassed;
    if (isBlocked || group.conflictsWith(*step))
      waiting.push_back(step);
  }
  return fusion;
}

/// Merges a group around `seed`, and returns the step to go on from.
static Steps::iterator fuseAround(Steps &steps, Steps::iterator seed,
                                  const Target &target) {
  // Blocks run along the innermost axis, unless another lets more steps join.
  SmallVector<Fusion, 0> choices;
  ArrayRef<Size> sizes = seed->store.getView().getSizes();
  for (size_t axis : llvm::reverse(llvm::seq(sizes.size())))
    if (sizes[axis] != 1)
      choices.push_back(grow(steps, seed, axis));
  if (choices.empty())
    choices.push_back(grow(steps, seed, /*blockAxis=*/0));
  auto &[group, last, delayed] =
      *std::ranges::max_element(choices, {}, &Fusion::size);
  if (group.getSteps().size() == 1)
    return std::next(seed);

  group.merge(target);
  auto after = std::next(last),
       earlier = seed == steps.begin() ? steps.end() : std::prev(seed);
  steps.splice(after, steps, seed);
  Operation *previous = seed->launch;
  for (Steps::iterator step : delayed) {
    step->launch->moveAfter(std::exchange(previous, step->launch));
    steps.splice(after, steps, step);
  }
  auto isMerged = [](const Step &step) { return !step.launch; };
  while (earlier != steps.end() && isMerged(*earlier))
    earlier = earlier == steps.begin() ? steps.end() : std::prev(earlier);
  steps.remove_if(isMerged);
  return earlier == steps.end() ? steps.begin() : std::next(earlier);
}

namespace {
struct FuseRows final : qtensor::impl::FuseRowsPassBase<FuseRows> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<exec::ScheduleOp> schedules = exec::getSchedules(module);
    const Target *machine = Target::lookUp(target, module.getLoc());
    if (schedules.empty() || !machine)
      return signalPassFailure();

    // No launch moves past the start or the end of a schedule or a loop.
    SymbolTable kernels(module);
    DenseSet<Operation *> launched;
    std::vector<Steps> stretches;
    WalkResult walked =
        module.walk([&](Operation *op, const WalkStage &) -> WalkResult {
          if (isa<func::FuncOp>(op))
            return WalkResult::skip();
          if (isa<exec::ScheduleOp, exec::LoopOp>(op))
            stretches.emplace_back();
          auto launch = dyn_cast<exec::LaunchOp>(op);
          if (!launch)
            return success();
          auto kernel = kernels.lookup<func::FuncOp>(launch.getKernelName());

          if (failed(verifyKernel(
                  launched.insert(kernel).second ? kernel : nullptr, launch)))
            return failure();
          FailureOr<Step> step = Step::of(launch, kernel, *machine);
          if (succeeded(step))
            stretches.back().push_back(std::move(*step));
          return LogicalResult(step);
        });
    if (walked.wasInterrupted())
      return signalPassFailure();
    for (Steps &steps : stretches)
      for (auto step = steps.begin(); step != steps.end();)
        step = step->reducesRows ? fuseAround(steps, step, *machine)
                                 : std::next(step);
  }
};
} // namespace
