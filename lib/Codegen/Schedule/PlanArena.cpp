//===- PlanArena.cpp - Let buffers share memory ---------------------------===//

#include "Lifetimes.h"
#include "qtensor/Codegen/Passes.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_PLANARENAPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {
struct Buffer : Lifetime {
  int64_t offset = 0;
};
} // namespace

/// Returns the offset of the tightest gap that `buffer` fits in, among those of
/// `placed`, which is sorted by offset, that are live with it.
static int64_t findGap(const Buffer &buffer, ArrayRef<Buffer> placed) {
  std::optional<int64_t> best;
  int64_t bestSize = INT64_MAX, end = 0;
  for (const Buffer &other : placed) {
    if (!buffer.isLiveWith(other))
      continue;
    int64_t gap = other.offset - end;
    if (gap >= buffer.bytes && gap < bestSize) {
      best = end;
      bestSize = gap;
    }
    end = std::max(end, other.offset + other.bytes);
  }
  return best.value_or(end);
}

static LogicalResult planArena(exec::ScheduleOp schedule) {
  SmallVector<Buffer> buffers, placed;
  for (const Lifetime &lifetime : findLifetimes(schedule))
    buffers.push_back({lifetime});
  std::ranges::stable_sort(buffers, std::greater<>(), &Buffer::bytes);
  for (Buffer &buffer : buffers) {
    buffer.offset = findGap(buffer, placed);
    if (buffer.bytes > qtlimits::kMaxBytes - buffer.offset)
      return emitError(buffer.op.getLoc())
             << "the tensors that are live at once may take at most "
             << qtlimits::kMaxBytes
             << " bytes, with every dynamic axis at its bound";
    placed.insert(
        std::ranges::upper_bound(placed, buffer.offset, {}, &Buffer::offset),
        buffer);
  }

  // In address order, each buffer comes after those that it is above.
  Block *body = schedule.getBody();
  for (size_t index : llvm::reverse(llvm::seq(placed.size()))) {
    Buffer &buffer = placed[index];
    SmallVector<Value> below;
    for (Buffer &other : MutableArrayRef(placed).take_front(index))
      if (buffer.isLiveWith(other))
        below.push_back(other.op);
    buffer.op.getAboveMutable().assign(below);
    buffer.op->moveBefore(body, body->begin());
  }
  return success();
}

namespace {
struct PlanArena final : qtensor::impl::PlanArenaPassBase<PlanArena> {
  void runOnOperation() override {
    SmallVector<exec::ScheduleOp> schedules =
        exec::getSchedules(getOperation());
    if (schedules.empty())
      return signalPassFailure();
    for (exec::ScheduleOp schedule : schedules)
      if (failed(planArena(schedule)))
        return signalPassFailure();
  }
};
} // namespace
