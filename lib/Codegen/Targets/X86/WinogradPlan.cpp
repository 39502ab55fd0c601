//===- WinogradPlan.cpp - When fewer products pay -------------------------===//

#include "WinogradPlan.h"

#include "../../Plan/Contraction.h"
#include "../../Plan/IntegerProduct.h"
#include "../../Plan/Packing.h"
#include "qtensor/Support/NDArray.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::x86;

using llvm::divideCeilSigned;

/// The options of a plan that hold `side` and `patchesPerChunk`.
constexpr StringRef kSideOption = "winograd", kPatchesOption = "patches";

constexpr int64_t kTaps = 3;
using Filter = std::array<double, kTaps>;

/// The matrices that transform a line of weights, times 2 and times 24. The
/// last row of the second is only a quarter of that, so that its points fit in
/// a word. The outputs make up for it.
constexpr Filter kTwoOutputs[] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
constexpr Filter kFourOutputs[] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4},
                                   {1, 2, 4}, {1, -2, 4},   {0, 0, 6}};

static ArrayRef<Filter> getFilters(const WinogradPlan &plan) {
  return plan.side == 2 ? ArrayRef(kTwoOutputs) : ArrayRef(kFourOutputs);
}

Size WinogradPlan::countPatches(const LoopNest &nest) const {
  return nest.getTripCount(imageLoops) *
         nest.sizes[pixelLoops[0]].ceilDiv(side) *
         nest.sizes[pixelLoops[1]].ceilDiv(side);
}

int64_t WinogradPlan::countBlocks(const LoopNest &nest) const {
  return divideCeilSigned(nest.sizes[laneLoop].getStatic(), lanes);
}

int64_t WinogradPlan::countSteps(const LoopNest &nest) const {
  return divideCeilSigned(nest.sizes[channelLoop].getStatic(), 2);
}

//===----------------------------------------------------------------------===//
// What can be transformed
//===----------------------------------------------------------------------===//

static std::optional<WinogradPlan> matchLoops(const LoopNest &nest,
                                              const ContractionPlan &direct) {
  if (!direct.groupLoops.empty() || nest.getReductionLoops().size() != 3)
    return std::nullopt;
  WinogradPlan plan{};
  plan.lanes = 2 * direct.instruction->columns;
  const Access &activation = nest.accesses[direct.activation];
  if (!nest.accesses[direct.weights].constant ||
      nest.sizes[direct.columnLoop].getStatic() < plan.lanes)
    return std::nullopt;

  plan.activation = direct.activation;
  plan.weights = direct.weights;
  plan.laneLoop = direct.columnLoop;
  SmallVector<unsigned> summed = llvm::to_vector(nest.getReductionLoops());
  size_t numAxes = 0;
  for (unsigned loop : direct.rowLoops) {
    auto *tap = llvm::find_if(summed, [&](unsigned other) {
      return nest.sizes[other] == kTaps &&
             activation.strides[other] == activation.strides[loop];
    });
    if (tap == summed.end() || numAxes == plan.pixelLoops.size()) {
      plan.imageLoops.push_back(loop);
      continue;
    }
    plan.pixelLoops[numAxes] = loop;
    plan.tapLoops[numAxes++] = *tap;
    summed.erase(tap);
  }
  plan.channelLoop = summed.front();
  if (summed.size() != 1 || activation.strides[plan.channelLoop] != 1 ||
      nest.sizes[plan.channelLoop].getStatic() < plan.lanes)
    return std::nullopt;
  return plan;
}

/// Whether all points fit in words, and the outputs in what the scale leaves of
/// 32 bits.
static bool isExact(const LoopNest &nest, const WinogradPlan &plan,
                    const TypedArray &values) {
  // The activations are unsigned bytes or signed words.
  bool hasBytes = nest.accesses[plan.activation].elementType.isInteger(8);
  int64_t largestCode = getLargestCode(nest.value.findReduction()->op,
                                       hasBytes ? UINT8_MAX : -INT16_MIN);
  int64_t inputGain = plan.side == 2 ? 2 * 2 : 10 * 10;
  if (largestCode * inputGain > INT16_MAX)
    return false;

  double gain = 0;
  for (const Filter &filter : getFilters(plan))
    gain = std::max(gain, std::abs(filter[0]) + std::abs(filter[1]) +
                              std::abs(filter[2]));
  if (values.getMagnitude() * gain * gain > INT16_MAX)
    return false;

  const Access &weights = nest.accesses[plan.weights];
  SmallVector<int64_t> terms =
      getOffsets(nest, weights, llvm::to_vector(nest.getReductionLoops()));
  return llvm::all_of(
      getOffsets(nest, weights, plan.laneLoop), [&](int64_t lane) {
        SumRange range(largestCode, hasBytes ? 0 : -largestCode);
        for (int64_t term : terms)
          range.add(values[weights.getStaticOffset() + lane + term]);
        return range.findOverflow(32 - llvm::countr_zero(plan.getScale())) == 0;
      });
}

//===----------------------------------------------------------------------===//
// What it costs
//===----------------------------------------------------------------------===//

static double toDouble(int64_t count) { return static_cast<double>(count); }

/// Adds the time to read `bytes` of weights from memory, which overlaps much of
/// the arithmetic, and then again from the last cache for each further pass.
static double addWeightCycles(double cycles, double bytes, double passes) {
  constexpr double kMemoryBytesPerCycle = 4, kCacheBytesPerCycle = 40;
  return std::hypot(cycles, bytes / kMemoryBytesPerCycle) +
         bytes * passes / kCacheBytesPerCycle;
}

/// Returns the squares of `side` pixels that cover all images. A bound is
/// seldom reached, and the larger weights would hurt most on a small input. So
/// a run-time batch counts as one image, and a run-time side as a quarter of
/// its bound.
static int64_t countTypicalSquares(const LoopNest &nest,
                                   const WinogradPlan &plan, int64_t side) {
  int64_t count = nest.getTripCount(plan.imageLoops).getFactor();
  for (unsigned loop : plan.pixelLoops) {
    Size size = nest.sizes[loop];
    count *= divideCeilSigned(size.getUpperBound(),
                              size.isStatic() ? side : 4 * side);
  }
  return count;
}

static double estimateCycles(const LoopNest &nest, const WinogradPlan &plan,
                             double stepCycles) {
  // Transforming one vector of a point, and a tile's cycles outside its loop.
  constexpr double kInputCycles = 4, kOutputCycles = 6, kTileCycles = 12;
  // With fewer rows, a step waits for its loads.
  constexpr double kOperandRows = 0.6, kFullRows = 5;
  int64_t patches = countTypicalSquares(nest, plan, plan.side);
  double points = toDouble(plan.countPoints());
  double steps = toDouble(plan.countSteps(nest));
  double blocks = toDouble(plan.countBlocks(nest)),
         lanes = toDouble(plan.lanes);
  double tile = 2 * stepCycles * steps * (toDouble(plan.rows) + kOperandRows) *
                    kFullRows / (kFullRows + kOperandRows) +
                kTileCycles;
  double cycles =
      points * (blocks * tile * toDouble(divideCeilSigned(patches, plan.rows)) +
                toDouble(patches) * (kInputCycles * 2 * steps / lanes +
                                     kOutputCycles * blocks));
  return addWeightCycles(
      cycles, points * blocks * steps * 4 * lanes,
      toDouble(divideCeilSigned(patches, plan.patchesPerChunk)));
}

static double estimateCycles(const LoopNest &nest,
                             const ContractionPlan &direct, int64_t pixels,
                             double stepCycles) {
  int64_t depth = direct.instruction->depth;
  int64_t blocks = divideCeilSigned(nest.sizes[direct.columnLoop].getStatic(),
                                    direct.tileColumns);
  double weights =
      toDouble(direct.getDepth(nest) * blocks * direct.tileColumns);
  double steps = weights / toDouble(depth * direct.instruction->columns);
  return addWeightCycles(steps * toDouble(pixels) * stepCycles, weights, 1);
}

/// Returns false if not even one register tile has room.
static bool chooseChunk(const LoopNest &nest, WinogradPlan &plan) {
  // The points and sums of a chunk are on the stack. Beyond some patches, they
  // would only push the weights out of the cache.
  constexpr int64_t kScratchBytes = 352 << 10, kEnoughPatches = 25;
  int64_t patchBytes =
      plan.countPoints() * 4 * (plan.countSteps(nest) + plan.lanes);
  int64_t most =
      std::min(kScratchBytes / patchBytes, kEnoughPatches) / plan.rows;
  if (most == 0)
    return false;
  // Equal chunks keep the last from reading all weights for a few patches.
  int64_t tiles = std::max<int64_t>(
      divideCeilSigned(plan.countPatches(nest).getUpperBound(), plan.rows), 1);
  plan.patchesPerChunk =
      plan.rows * divideCeilSigned(tiles, divideCeilSigned(tiles, most));
  return true;
}

void x86::chooseWinograd(const LoopNest &nest, ContractionPlan &plan,
                         double stepCycles, const MatrixInstruction &words,
                         const Core &core) {
  // Larger weights would take longer to read than a small image takes in all.
  constexpr int64_t kMostWeightBytes = 10 << 20;
  std::optional<WinogradPlan> own = matchLoops(nest, plan), best;
  // The target of last resort keeps its files small.
  constexpr int64_t kLeastLanes = 16;
  if (!own || own->lanes < kLeastLanes)
    return;
  TypedArray weights =
      TypedArray::fromAttr(nest.accesses[plan.weights].constant);
  double bestCycles = estimateCycles(
      nest, plan, countTypicalSquares(nest, *own, /*side=*/1), stepCycles);
  for (int64_t side : {2, 4}) {
    own->side = side;
    if (own->countBlocks(nest) * own->countPoints() * own->countSteps(nest) *
                own->lanes * 4 >
            kMostWeightBytes ||
        !isExact(nest, *own, weights))
      continue;
    for (own->rows = 1;
         2 * own->rows <= core.maxAccumulators && chooseChunk(nest, *own);
         ++own->rows) {
      if (double cycles = estimateCycles(nest, *own, words.cycles);
          cycles < bestCycles) {
        best = own;
        bestCycles = cycles;
      }
    }
  }
  if (!best)
    return;
  plan.instruction = &words;
  plan.unit = 1;
  plan.tileRows = best->rows;
  plan.tileColumns = best->lanes;
  plan.options = {{kSideOption, best->side},
                  {kPatchesOption, best->patchesPerChunk}};
}

bool x86::isSound(const LoopNest &nest, const WinogradPlan &plan) {
  WinogradPlan largest = plan;
  return (plan.side == 2 || plan.side == 4) && chooseChunk(nest, largest) &&
         plan.patchesPerChunk == largest.patchesPerChunk &&
         isExact(nest, plan,
                 TypedArray::fromAttr(nest.accesses[plan.weights].constant));
}

std::optional<WinogradPlan> x86::getWinogradPlan(const LoopNest &nest,
                                                 const ContractionPlan &plan) {
  std::optional<WinogradPlan> own =
      plan.getOption(kSideOption) != 0 ? matchLoops(nest, plan) : std::nullopt;
  if (own) {
    own->side = plan.getOption(kSideOption);
    own->rows = plan.tileRows;
    own->patchesPerChunk = plan.getOption(kPatchesOption);
  }
  return own;
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

ElementsAttr x86::transformWeights(const LoopNest &nest,
                                   const WinogradPlan &plan) {
  const Access &access = nest.accesses[plan.weights];
  NDArray source = NDArray::fromAttr(access.constant);
  SmallVector<int64_t> taps = getOffsets(nest, access, plan.tapLoops);
  SmallVector<int64_t> lanes = getOffsets(nest, access, plan.laneLoop);
  SmallVector<int64_t> channels = getOffsets(nest, access, plan.channelLoop);
  ArrayRef<Filter> filters = getFilters(plan);
  auto apply = [](const Filter &filter, const Filter &line) {
    return filter[0] * line[0] + filter[1] * line[1] + filter[2] * line[2];
  };

  int64_t blocks = plan.countBlocks(nest), steps = plan.countSteps(nest);
  int64_t panel = steps * plan.lanes * 2;
  NDArray packed({blocks * plan.countPoints() * panel});
  forEachIndex({blocks, steps, plan.lanes, 2}, [&](ArrayRef<int64_t> at) {
    int64_t channel = 2 * at[1] + at[3];
    if (channel == std::ssize(channels))
      return;
    int64_t lane =
        std::min(at[0] * plan.lanes, std::ssize(lanes) - plan.lanes) + at[2];
    ArrayRef<double> own = source.getValues().drop_front(
        access.getStaticOffset() + lanes[lane] + channels[channel]);
    int64_t position = at[0] * plan.countPoints() * panel +
                       (at[1] * plan.lanes + at[2]) * 2 + at[3];
    for (const Filter &down : filters) {
      Filter line;
      for (int64_t x : llvm::seq(kTaps))
        line[x] = apply(down, {own[taps[x]], own[taps[kTaps + x]],
                               own[taps[2 * kTaps + x]]});
      for (const Filter &across : filters) {
        packed.getValues()[position] = apply(across, line);
        position += panel;
      }
    }
  });
  return packed.toAttr(IntegerType::get(access.storageType.getContext(), 16));
}
