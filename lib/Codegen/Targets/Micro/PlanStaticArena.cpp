//===- PlanStaticArena.cpp - Give each buffer an offset -------------------===//

#include "../../Plan/KernelLoops.h"
#include "../../Schedule/Lifetimes.h"
#include "Overlap.h"
#include "qtensor/Codegen/Targets/Micro/Passes.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_PLANSTATICARENAPASS
#include "qtensor/Codegen/Targets/Micro/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// A launch at which one buffer dies as another is born.
struct Handover {
  exec::LaunchOp launch;
  Overlap overlap;
};

struct Placed {
  Operation *op;
  int64_t bytes;
  int64_t offset;
};

/// For each launch whose buffers overlap, whether it goes backward.
using Directions = DenseMap<Operation *, bool>;

/// One way to place all buffers.
struct ArenaLayout {
  DenseMap<Operation *, int64_t> offsets;
  Directions directions;
  int64_t end = 0;
};

class ArenaPlanner {
public:
  ArenaPlanner(exec::ScheduleOp schedule, int64_t start)
      : schedule(schedule), start(start), lifetimes(findLifetimes(schedule)) {}

  /// Finds what each kernel allows, and how far it reads past its buffers.
  LogicalResult inspect(SymbolTable &kernels, const MicroTarget &target);
  /// Returns the end of the arena.
  int64_t place();

private:
  void findHandovers(exec::LaunchOp launch, ArrayRef<LoopNest> nests,
                     const MicroTile &tile);
  /// If `buffer` may not lie where it is, given `other`, returns the next
  /// offset to try. Otherwise `added` gains any direction that this needs.
  std::optional<int64_t> findConflict(Placed buffer, Placed other,
                                      const ArenaLayout &layout,
                                      Directions &added) const;
  ArenaLayout placeInOrder(ArrayRef<Lifetime> order) const;

  exec::ScheduleOp schedule;
  int64_t start;
  SmallVector<Lifetime> lifetimes;
  /// By the input and the output.
  DenseMap<std::pair<Operation *, Operation *>, Handover> handovers;
  DenseMap<Operation *, int64_t> overreads;
  int64_t endOfStateReads = 0;
};
} // namespace

static int64_t alignInArena(int64_t offset) {
  return llvm::divideCeilSigned(offset, FirmwareTarget::kArenaAlignment) *
         FirmwareTarget::kArenaAlignment;
}

static int64_t getStateBytes(exec::StateOp state) {
  return state.getSpan() * getByteWidth(state.getDtype());
}

static Operation *getLaunchedBuffer(exec::LaunchOp launch, Value argument) {
  return launch.getBuffers()[cast<BlockArgument>(argument).getArgNumber()]
      .getDefiningOp();
}

void ArenaPlanner::findHandovers(exec::LaunchOp launch,
                                 ArrayRef<LoopNest> nests,
                                 const MicroTile &tile) {
  const LoopNest &nest = nests.front();
  Operation *output = getLaunchedBuffer(launch, nest.getOutput().buffer);
  auto comesBefore = [&](Operation *user) {
    return schedule.getBody()->findAncestorOpInBlock(*user)->isBeforeInBlock(
        launch);
  };
  if (launch->getParentOp() != schedule ||
      llvm::any_of(output->getUsers(), comesBefore))
    return;
  for (const Access &access : llvm::drop_begin(nest.accesses)) {
    Operation *input =
        access.buffer ? getLaunchedBuffer(launch, access.buffer) : output;
    auto usesInput = [&](const LoopNest &later) {
      return llvm::is_contained(
          llvm::map_range(later.accesses, std::mem_fn(&Access::buffer)),
          access.buffer);
    };
    bool isLastUse = llvm::all_of(input->getUsers(),
                                  [&](Operation *user) {
                                    return user == launch || comesBefore(user);
                                  }) &&
                     llvm::none_of(nests.drop_front(), usesInput);
    if (input != output && isLastUse)
      if (auto overlap = Overlap::find(nest, tile, access.buffer))
        handovers[{input, output}] = {launch, *overlap};
  }
}

LogicalResult ArenaPlanner::inspect(SymbolTable &kernels,
                                    const MicroTarget &target) {
  for (exec::LaunchOp launch : schedule.getLaunches()) {
    FailureOr<KernelLoops> loops = KernelLoops::build(
        kernels.lookup<func::FuncOp>(launch.getKernelName()), launch, {});
    if (failed(loops))
      return failure();
    if (launch.getBlockRows())
      return launch.emitOpError("cannot work by rows in firmware");
    for (auto [index, nest] : llvm::enumerate(loops->nests)) {
      std::optional<ContractionPlan> plan;
      if (exec::PlanAttr attr = nest.store.getPlanAttr()) {
        plan = ContractionPlan::fromAttr(attr, nest, target);
        if (!plan)
          return failure();
        Operation *read =
            getLaunchedBuffer(launch, nest.accesses[plan->activation].buffer);
        int64_t &extra = overreads[read];
        extra = std::max(extra, plan->getRunLength() - plan->span);
        if (auto state = dyn_cast<exec::StateOp>(read))
          endOfStateReads =
              std::max(endOfStateReads,
                       *state.getOffset() + getStateBytes(state) + extra);
      }
      if (index == 0)
        findHandovers(
            launch, loops->nests,
            MicroTile::choose(nest, plan ? &*plan : nullptr, target.core));
    }
  }
  return success();
}

std::optional<int64_t> ArenaPlanner::findConflict(Placed buffer, Placed other,
                                                  const ArenaLayout &layout,
                                                  Directions &added) const {
  if (buffer.offset + buffer.bytes <= other.offset ||
      other.offset + other.bytes <= buffer.offset)
    return std::nullopt;
  int64_t next = other.offset + other.bytes;
  for (auto [input, output] : {std::pair(buffer, other), {other, buffer}}) {
    auto found = handovers.find({input.op, output.op});
    if (found == handovers.end())
      continue;
    auto [launch, overlap] = found->second;
    // An output may overlap two inputs, which must agree on the direction.
    for (bool isBackward : {false, true}) {
      if (layout.directions.lookup_or(launch, isBackward) != isBackward ||
          added.lookup_or(launch, isBackward) != isBackward)
        continue;
      auto [upper, lower, lead] =
          isBackward ? std::tuple(output, input, overlap.outputLead)
                     : std::tuple(input, output, overlap.inputLead);
      if (upper.offset >= lower.offset + lead) {
        added[launch] = isBackward;
        return std::nullopt;
      }
      if (upper.op == buffer.op)
        next = std::min(next, lower.offset + lead);
    }
  }
  return alignInArena(next);
}

/// Puts each buffer at the lowest offset that those before it leave.
ArenaLayout ArenaPlanner::placeInOrder(ArrayRef<Lifetime> order) const {
  ArenaLayout layout;
  layout.end = std::max(start, endOfStateReads);
  for (auto [index, lifetime] : llvm::enumerate(order)) {
    SmallVector<Placed> neighbours;
    for (const Lifetime &other : order.take_front(index))
      if (lifetime.isLiveWith(other))
        neighbours.push_back(
            {other.op, other.bytes, layout.offsets.at(other.op)});
    Placed buffer{lifetime.op, lifetime.bytes, start};
    Directions added;
    for (size_t clear = 0; clear < neighbours.size();) {
      if (auto next =
              findConflict(buffer, neighbours[clear++], layout, added)) {
        buffer.offset = *next;
        added.clear();
        clear = 0;
      }
    }
    layout.directions.insert_range(added);
    layout.offsets[buffer.op] = buffer.offset;
    layout.end = std::max(layout.end, buffer.offset + buffer.bytes +
                                          overreads.lookup(buffer.op));
  }
  return layout;
}

int64_t ArenaPlanner::place() {
  // No one order is best for all networks.
  SmallVector<Lifetime> order = lifetimes;
  ArenaLayout best = placeInOrder(order);
  auto tryOrder = [&] {
    if (ArenaLayout layout = placeInOrder(order); layout.end < best.end)
      best = std::move(layout);
  };
  std::ranges::stable_sort(order, std::greater<>(), &Lifetime::bytes);
  tryOrder();
  std::ranges::stable_sort(order, std::greater<>(), &Lifetime::lastLaunch);
  tryOrder();
  std::ranges::stable_sort(order, std::greater<>(), &Lifetime::bytes);
  tryOrder();

  for (Lifetime &buffer : lifetimes)
    buffer.op.setOffset(best.offsets.at(buffer.op));
  for (exec::LaunchOp launch : schedule.getLaunches())
    launch.setBackward(best.directions.lookup(launch));
  return best.end;
}

static void checkEarly(exec::ScheduleOp schedule) {
  Block *body = schedule.getBody();
  for (exec::FailIfOp check : llvm::to_vector(body->getOps<exec::FailIfOp>())) {
    Operation *last = nullptr;
    for (Operation *user : check.getFlags().getUsers())
      if (user = body->findAncestorOpInBlock(*user);
          user != check && (!last || last->isBeforeInBlock(user)))
        last = user;
    if (last)
      check->moveAfter(last);
  }
}

/// Gives each state one offset in all schedules, and returns their end.
static int64_t placeStates(ModuleOp module) {
  llvm::StringMap<int64_t> offsets;
  int64_t end = 0;
  module.walk([&](exec::StateOp state) {
    auto [found, isNew] = offsets.try_emplace(state.getState(), end);
    if (isNew)
      end = alignInArena(end + getStateBytes(state));
    state.setOffset(found->second);
  });
  return end;
}

static LogicalResult planStaticArena(ModuleOp module,
                                     const MicroTarget &target) {
  SmallVector<exec::ScheduleOp> schedules = exec::getSchedules(module);
  SymbolTable kernels(module);
  int64_t start = placeStates(module), end = FirmwareTarget::kArenaAlignment;
  for (exec::ScheduleOp schedule : schedules) {
    if (!schedule.getSymbols().empty())
      return schedule.emitOpError("has a dynamic size, unlike firmware");
    checkEarly(schedule);
    ArenaPlanner planner(schedule, start);
    if (failed(planner.inspect(kernels, target)))
      return failure();
    end = std::max(end, alignInArena(planner.place()));
  }
  for (exec::ScheduleOp schedule : schedules)
    schedule.setArenaBytes(end);
  return failure(schedules.empty());
}

namespace {
struct PlanStaticArena final
    : qtensor::impl::PlanStaticArenaPassBase<PlanStaticArena> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const MicroTarget *machine = MicroTarget::lookUp(target, module.getLoc());
    if (!machine || failed(planStaticArena(module, *machine)))
      signalPassFailure();
  }
};
} // namespace
