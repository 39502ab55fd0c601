//===- Launch.cpp - The order in which threads run ------------------------===//
//
// A warp runs until it reaches a barrier, and only then does the next one
// start. That is the schedule most likely to show a missing barrier. The order
// of the warps turns round at each barrier and from one block to the next.
//
//===----------------------------------------------------------------------===//

#include "Launch.h"
#include "Warp.h"

#include <algorithm>
#include <cfenv>

namespace qtensor::softgpu {

void Warp::blend(Slot slot, const Row &value) {
  Row result = rows[slot];
  for (unsigned lane = 0; lane < kLanes; ++lane)
    result.lanes[lane] ^=
        (result.lanes[lane] ^ value.lanes[lane]) & -(active >> lane & 1);
  rows[slot] = result;
}

static Mask getGuardedLanes(const Warp &warp, const Instruction &instruction) {
  Mask lanes = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    lanes |= (warp.rows[instruction.guard].lanes[lane] & 1) << lane;
  return instruction.isGuardNegated ? ~lanes : lanes;
}

/// Sets lanes aside, together with any others that are at the same place.
static void suspend(Warp &warp, Path path) {
  if (!path.lanes)
    return;
  auto place = std::ranges::lower_bound(warp.paths, path.next, {}, &Path::next);
  if (place != warp.paths.end() && place->next == path.next)
    place->lanes |= path.lanes;
  else
    warp.paths.insert(place, path);
}

/// Takes the earliest path that is not waiting for the rest of the warp.
static Path resume(Warp &warp, const Kernel &kernel) {
  auto place = std::ranges::find_if(warp.paths, [&](Path path) {
    return path.lanes == warp.live ||
           kernel.instructions[path.next].kind < Kind::Collective;
  });
  if (place == warp.paths.end())
    fail(IllegalInstruction, "the warp diverges, and waits at lines %u and %u",
         kernel.instructions[warp.paths[0].next].line,
         kernel.instructions[warp.paths[1].next].line);
  Path path = *place;
  warp.paths.erase(place);
  return path;
}

/// Runs a path until it branches, exits, or meets or needs other lanes. Returns
/// whether it has arrived at a barrier. `line` follows it, for messages.
static bool runPath(Warp &warp, const Kernel &kernel, Path path,
                    uint32_t &line) {
  auto ahead = std::ranges::upper_bound(warp.paths, path.next, {}, &Path::next);
  uint32_t meeting = ahead == warp.paths.end() ? UINT32_MAX : ahead->next;
  bool isAtBarrier = false;
  while (path.lanes && path.next != meeting && !isAtBarrier) {
    const Instruction &instruction = kernel.instructions[path.next];
    line = instruction.line;
    bool isCollective = instruction.kind >= Kind::Collective;
    if (isCollective && path.lanes != warp.live)
      break;
    ++path.next;
    warp.active = path.lanes;
    if (instruction.isGuarded)
      warp.active &= getGuardedLanes(warp, instruction);
    if (!warp.active)
      continue;
    if (isCollective && warp.active != warp.live)
      fail(IllegalInstruction, "only some lanes of the warp take part");
    if (!warp.products.empty())
      checkAccumulators(warp, instruction);

    if (instruction.kind == Kind::Branch) {
      suspend(warp, {instruction.variant, warp.active});
      path.lanes &= ~warp.active;
      break;
    }
    instruction.run(warp, instruction);
    path.lanes &= warp.live;
    isAtBarrier = instruction.kind == Kind::Barrier;
  }
  suspend(warp, path);
  return isAtBarrier;
}

static void runToBarrier(Warp &warp, const Kernel &kernel, uint32_t block) {
  uint32_t line = 0;
  try {
    while (warp.live && !runPath(warp, kernel, resume(warp, kernel), line))
      continue;
  } catch (const Fault &fault) {
    fail(fault.status, "%s, PTX line %u, block %u, warp %u: %s",
         kernel.name.c_str(), line, block, warp.index, fault.message.c_str());
  }
}

void addControl(Operations &operations) {
  Handler nothing = [](Warp &, const Instruction &) {};
  operations["bra"] = operations["bra.uni"] = {nullptr, 0, Kind::Branch};

  Handler exit = [](Warp &warp, const Instruction &) {
    warp.live &= ~warp.active;
    if (!warp.products.empty())
      fail(LaunchFailed, "nothing waits for the wgmma of line %u",
           warp.products.front().line);
  };
  operations["ret"] = operations["exit"] = {exit};
  operations["trap"] = {
      [](Warp &, const Instruction &) { fail(LaunchFailed, "a trap"); }};

  // Without a count, a barrier is for the whole block, whatever its number.
  operations["bar.sync"] = {nothing, 1, Kind::Barrier};
  operations["bar.warp.sync"] = {nothing, 1, Kind::Collective};

  operations["griddepcontrol.wait"] = {
      [](Warp &warp, const Instruction &) { warp.early &= ~warp.active; }};
  operations["griddepcontrol.launch_dependents"] = {nothing};
  for (const char *opcode : {"prefetch.L1", "prefetch.L2", "prefetch.global.L1",
                             "prefetch.global.L2"})
    operations[opcode] = {nothing, 2};
}

void Launch::checkLimits(const Kernel &kernel) const {
  const char *name = kernel.name.c_str();
  if (blocks == 0 || blocks > INT32_MAX)
    fail(InvalidValue, "%s: a grid of %u blocks", name, blocks);
  if (threads == 0 || threads > kernel.maxThreads ||
      (kernel.requiredThreads && threads != kernel.requiredThreads))
    fail(InvalidValue, "%s does not allow %u threads", name, threads);
  if (sharedBytes > kernel.maxSharedBytes)
    fail(InvalidValue, "%s: %u bytes of shared memory, but its limit is %u",
         name, sharedBytes, kernel.maxSharedBytes);
}

template <typename T>
static void broadcast(Row *rows, T value) {
  for (unsigned lane = 0; lane < kLanes; ++lane)
    setLane(rows, lane, value);
}

/// Fills the rows that are the same in every block.
static void initializeRows(Warp &warp, const Kernel &kernel,
                           const Launch &launch) {
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    setLane(warp.rows + ThreadIndex, lane, warp.index * kLanes + lane);
    setLane(warp.rows + LaneIndex, lane, lane);
  }
  broadcast(warp.rows + BlockSize, launch.threads);
  broadcast(warp.rows + GridSize, launch.blocks);
  for (size_t i = 0; i < launch.arguments.size(); ++i)
    broadcast(warp.rows + FirstParameter + 2 * i, launch.arguments[i]);
  for (auto [value, slot] : kernel.immediates)
    broadcast(warp.rows + slot, value);
}

namespace {
/// Shields kernels from a calling thread that flushes denormals.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};
} // namespace

void Launch::run(const Kernel &kernel, DeviceMemory &memory) const {
  DefaultFloatEnvironment environment;
  unsigned numWarps = (threads + kLanes - 1) / kLanes;
  std::vector<Row> rows(size_t(numWarps) * kernel.numRows);
  fillWithGarbage(rows.data(), rows.size() * sizeof(Row));
  std::vector<uint8_t> shared(sharedBytes);
  std::vector<Warp> warps;
  for (unsigned i = 0; i < numWarps; ++i) {
    warps.push_back({&memory, shared, &rows[i * kernel.numRows], i});
    warps.back().rowGroups.resize(kernel.numRows);
    initializeRows(warps.back(), kernel, *this);
  }

  for (uint32_t block = 0; block < blocks; ++block) {
    fillWithGarbage(shared.data(), shared.size());
    for (Warp &warp : warps) {
      broadcast(warp.rows + BlockIndex, block);
      unsigned numLanes = std::min(kLanes, threads - warp.index * kLanes);
      warp.live = ~Mask(0) >> (kLanes - numLanes);
      warp.early = startsEarly ? warp.live : 0;
      warp.paths = {{0, warp.live}};
      warp.copies.clear();
      warp.hasProductFence = warp.needsProxyFence = false;
    }
    for (uint32_t turn = block; std::ranges::any_of(warps, &Warp::live); ++turn)
      for (unsigned i = 0; i < numWarps; ++i)
        runToBarrier(warps[turn % 2 ? numWarps - 1 - i : i], kernel, block);
  }
}

} // namespace qtensor::softgpu
