//===- ChooseTiling.cpp - Choose the register tile of a loop nest ---------===//
//
// Costs are rough counts of vector instructions. They only have to rank a few
// candidates, and depend on nothing but the nest's sizes and strides.
//
//===----------------------------------------------------------------------===//

#include "ChooseTiling.h"

#include "../Tiles/RowReduction.h"

using namespace mlir;
using namespace mlir::qtensor;

using llvm::divideCeilSigned;

/// More rows than this would run out of registers for their addresses.
constexpr int64_t kMaxRows = 8;
/// Fewer tiles of rows than this would not share out evenly among threads.
constexpr int64_t kMinParallelTiles = 32;

static double toCost(int64_t count) { return static_cast<double>(count); }

/// Waste shows most at the smallest run-time sizes. If those are tiny they are
/// cheap either way, and the largest decide.
int64_t qtensor::getTypicalValue(Size size) {
  return size.getFactor() < kMaxRows ? size.getUpperBound() : size.getFactor();
}

//===----------------------------------------------------------------------===//
// The shape of a tile
//===----------------------------------------------------------------------===//

/// Whether the lanes of `access` along `loop` move as one vector. Constants get
/// repacked. Other strides take a scalar move for each lane.
static bool movesWhole(const LoopNest &nest, const Access &access,
                       unsigned loop) {
  return !nest.isScattered(access, loop) &&
         ((access.constant && !access.isGathered) || !access.dependsOn(loop) ||
          access.strides[loop] == 1);
}

/// Returns the loop whose lanes need the fewest loads and stores per element.
static std::optional<unsigned> chooseLaneLoop(const LoopNest &nest,
                                              int64_t vectorLanes) {
  SmallVector<unsigned> stepAccesses = nest.getStepAccesses();
  int64_t steps = getTypicalValue(nest.getTripCount(nest.getReductionLoops()));
  std::optional<unsigned> best;
  double bestCost = HUGE_VAL;
  for (unsigned loop : llvm::reverse(nest.getParallelLoops())) {
    // Scalar moves gain too little to be worth a second body with masks.
    if (!nest.sizes[loop].isStatic() && nest.getOutput().strides[loop] != 1 &&
        llvm::none_of(nest.accesses, [&](const Access &access) {
          return access.strides[loop] == 1;
        }))
      continue;
    // A cache mostly grows by one position, which would fill one lane.
    bool isGrowth = nest.getOutput().isState && !nest.sizes[loop].isStatic();
    int64_t lanes = std::min(isGrowth ? nest.sizes[loop].getFactor()
                                      : nest.sizes[loop].getUpperBound(),
                             vectorLanes);
    double cost = 0;
    for (auto [index, access] : llvm::enumerate(nest.accesses)) {
      cost += toCost(llvm::is_contained(stepAccesses, index) ? steps : 1) *
              (movesWhole(nest, access, loop) ? 2 / toCost(lanes)
                                              : 1 + 2 / toCost(lanes));
    }
    if (cost < bestCost) {
      best = loop;
      bestCost = cost;
    }
  }
  return best;
}

static int64_t countTypicalTiles(const LoopNest &nest, const Tiling &tiling) {
  int64_t all = getTypicalValue(nest.getTripCount(tiling.rowLoops));
  if (tiling.rowsWrap || tiling.rowLoops.empty())
    return divideCeilSigned(all, tiling.rows);
  int64_t last = getTypicalValue(nest.sizes[tiling.rowLoops.back()]);
  return divideCeilSigned(all, last) * divideCeilSigned(last, tiling.rows);
}

std::optional<Window> qtensor::findOverlap(const LoopNest &nest,
                                           const Tiling &tiling) {
  if (tiling.rowLoops.empty())
    return std::nullopt;
  for (unsigned index : nest.getStepAccesses()) {
    const Access &access = nest.accesses[index];
    for (unsigned tap : nest.getReductionLoops())
      if (std::optional<Size> shift =
              access.strides[tiling.rowLoops.back()].divide(
                  access.strides[tap]);
          shift && *shift != 0 && shift->isStatic() &&
          shift->getStatic() < nest.sizes[tap].getFactor())
        return Window{tap, nest.sizes[tap].getFactor(), shift->getStatic()};
  }
  return std::nullopt;
}

constexpr double kLoadCost = 0.5;

/// Returns the cost of one step of a nest that has no plan.
static double estimateStep(const LoopNest &nest, const Tiling &tiling,
                           int64_t vectors) {
  constexpr double kWideningLoadCost = 1.5;
  std::optional<Window> window = findOverlap(nest, tiling);
  bool rowsHaveLanes =
      tiling.laneLoop &&
      llvm::all_of(nest.getStepAccesses(), [&](unsigned index) {
        return nest.accesses[index].dependsOn(*tiling.laneLoop);
      });
  double sums = toCost(tiling.rows * vectors);
  if (!window || !rowsHaveLanes)
    return sums + kLoadCost * toCost(tiling.rows + vectors);
  double rows = tiling.rowsWrap
                    ? toCost(tiling.rows)
                    : 1 + toCost((tiling.rows - 1) * window->shift) /
                              toCost(window->taps);
  return sums + toCost(vectors) * (kLoadCost + kWideningLoadCost * rows);
}

/// Returns the cost of taking each sum through `instruction` once. If that has
/// several rows, each but the first takes a shuffle to join the others.
static double estimateStep(const MatrixInstruction &instruction,
                           const Tiling &tiling) {
  int64_t down = divideCeilSigned(tiling.rows, instruction.rows);
  int64_t across = tiling.paddedLanes / instruction.columns;
  return toCost(down * (across + instruction.rows - 1)) +
         kLoadCost * toCost(tiling.rows + across);
}

static double estimateCost(const LoopNest &nest, const ContractionPlan *plan,
                           const Tiling &tiling, int64_t vectors,
                           const Core &core) {
  constexpr double kEpilogueCost = 4, kAddressCost = 4;
  int64_t steps =
      plan ? plan->getDepth(nest) / plan->instruction->depth
           : getTypicalValue(nest.getTripCount(nest.getReductionLoops()));
  double step = std::max(plan ? estimateStep(*plan->instruction, tiling)
                              : estimateStep(nest, tiling, vectors),
                         toCost(core.minAccumulators));
  double tile = toCost(steps) * step +
                kEpilogueCost * toCost(tiling.rows * vectors) +
                kAddressCost * toCost(tiling.rowsWrap ? tiling.rows : 1);
  // Run-time sizes are often multiples of 8, which other tiles would overrun.
  constexpr double kOddRowsPenalty = 1.1;
  Size rows = nest.getTripCount(tiling.rowLoops);
  if (!rows.isStatic() && rows.getFactor() < kMaxRows &&
      !llvm::isPowerOf2_64(tiling.rows))
    tile *= kOddRowsPenalty;
  return tile * toCost(countTypicalTiles(nest, tiling)) *
         toCost(tiling.numBlocks.getUpperBound());
}

/// Returns the most rows that a tile may have if they do not wrap.
static int64_t getMostStraightRows(const LoopNest &nest,
                                   const ContractionPlan *plan,
                                   const Tiling &tiling) {
  if (tiling.rowLoops.empty())
    return 1;
  Size length = nest.sizes[tiling.rowLoops.back()];
  if (length.isStatic())
    return length.getStatic();
  // They may waste much of a short run-time size, which only shared loads
  // repay.
  constexpr int64_t kFewRows = 4;
  return !plan && findOverlap(nest, tiling) ? kFewRows : 1;
}

/// Returns how many rows take turns to fill the output, if a few do.
static std::optional<int64_t> countAlternatingRows(const LoopNest &nest,
                                                   const Tiling &tiling) {
  // More would take as many shuffles as there are lanes.
  constexpr int64_t kMostRows = 4;
  if (nest.value.findReduction() || !tiling.laneLoop || tiling.rowLoops.empty())
    return std::nullopt;
  ArrayRef<Size> strides = nest.getOutput().strides;
  Size count = nest.sizes[tiling.rowLoops.back()];
  if (!count.isStatic() || count.getStatic() > kMostRows ||
      strides[tiling.rowLoops.back()] != 1 ||
      strides[*tiling.laneLoop] != count)
    return std::nullopt;
  return count.getStatic();
}

/// Returns the sums that a register holds.
static int64_t countVectorLanes(const LoopNest &nest, const Core &core) {
  const Expression *reduction = nest.value.findReduction();
  return core.vectorBytes /
         (reduction
              ? getByteWidth(getElementTypeOrSelf(reduction->op->getResult(0)))
              : 4);
}

/// Returns the cost of the shape. `plan` may be null.
static double chooseShape(const LoopNest &nest, const ContractionPlan *plan,
                          Tiling &tiling, const Core &core) {
  int64_t vectorLanes = countVectorLanes(nest, core);
  Size laneCount = tiling.laneLoop ? nest.sizes[*tiling.laneLoop] : 1;
  int64_t mostStraightRows = getMostStraightRows(nest, plan, tiling);
  // Without a reduction, rows share only the work of finding them. That is most
  // of the time if they are short, as in a transposition.
  bool rowsShare = nest.value.findReduction() ||
                   2 * laneCount.getUpperBound() <= vectorLanes;
  int64_t maxRows = rowsShare && !tiling.rowLoops.empty() ? kMaxRows : 1;

  int64_t maxSums = core.maxAccumulators;
  int64_t rowUnit = plan ? plan->instruction->rows : 1;
  // Scalar moves take all of the time, and a larger tile only adds to the code.
  for (unsigned index : nest.getStepAccesses())
    if (tiling.laneLoop && !plan &&
        !movesWhole(nest, nest.accesses[index], *tiling.laneLoop))
      maxSums = 1;

  Tiling candidate = tiling;
  double bestCost = HUGE_VAL;
  for (int64_t vectors : {1, 2, 4}) {
    candidate.paddedLanes = vectors * vectorLanes;
    if (plan && plan->packedColumns != 0 &&
        plan->packedColumns != candidate.paddedLanes)
      continue;
    candidate.lanes = laneCount.isStatic() ? std::min(candidate.paddedLanes,
                                                      laneCount.getStatic())
                                           : candidate.paddedLanes;
    // Wide tiles would be masked, which is slow, for many run-time sizes.
    if (!laneCount.isStatic() && vectors > 2)
      continue;
    // Only a plan's constants are padded to whole registers. LLVM would carry
    // other sums through their loop as scalars, unless they fit in one.
    if (candidate.lanes != candidate.paddedLanes &&
        (plan ? !nest.accesses[plan->weights].constant
              : vectors > 1 && nest.value.findReduction()))
      continue;
    candidate.numBlocks = laneCount.ceilDiv(candidate.lanes);
    // A step holds its weights, and the activations of one row.
    int64_t room = std::min(maxSums, core.numRegisters - vectors - 1);
    int64_t mostRows = std::min(maxRows, room / vectors / rowUnit * rowUnit);
    for (int64_t rows = 1; rows <= mostRows; ++rows) {
      for (bool rowsWrap : {false, true}) {
        if (!rowsWrap && rows > mostStraightRows)
          continue;
        candidate.rows = rows;
        candidate.rowsWrap = rowsWrap;
        double cost = estimateCost(nest, plan, candidate, vectors, core);
        if (cost < bestCost) {
          tiling = candidate;
          bestCost = cost;
        }
      }
    }
  }
  return bestCost;
}

void qtensor::shapeEpilogue(const LoopNest &nest, Tiling &tiling,
                            const Core &core) {
  // This many vectors of sums narrow to one of bytes.
  constexpr int64_t kJoinedVectors = 4;
  int64_t vectorLanes = countVectorLanes(nest, core);
  if (tiling.lanes % vectorLanes == 0 ||
      (!nest.value.findReduction() && vectorLanes % tiling.lanes == 0))
    tiling.joinedRows =
        std::max<int64_t>(kJoinedVectors * vectorLanes / tiling.lanes, 1);
  tiling.permutedTableBytes = core.permutedTableBytes;
}

//===----------------------------------------------------------------------===//
// The order of tiles
//===----------------------------------------------------------------------===//

/// Whether the rows of a tile should share the reduction's access `index`: it
/// is a constant, or the one factor of two that differs from lane to lane.
static bool isWeights(const LoopNest &nest, const Tiling &tiling,
                      unsigned index) {
  SmallVector<unsigned> factors = nest.getStepAccesses();
  auto hasLanes = [&](unsigned factor) {
    return tiling.laneLoop && nest.accesses[factor].dependsOn(*tiling.laneLoop);
  };
  if (llvm::any_of(factors, [&](unsigned factor) {
        return nest.accesses[factor].constant;
      }))
    return static_cast<bool>(nest.accesses[index].constant);
  return factors.size() == 2 && hasLanes(index) &&
         !llvm::all_of(factors, hasLanes);
}

int64_t qtensor::chooseTilesPerChunk(const LoopNest &nest, const Tiling &tiling,
                                     const Core &core) {
  int64_t weightBytes = 0, rowBytes = 1;
  for (unsigned index : nest.getStepAccesses()) {
    const Access &access = nest.accesses[index];
    int64_t width = getByteWidth(access.storageType);
    if (isWeights(nest, tiling, index))
      weightBytes +=
          width * getTypicalValue(nest.getTripCount(llvm::make_filter_range(
                      llvm::seq<unsigned>(nest.sizes.size()),
                      [&](unsigned loop) { return access.dependsOn(loop); })));
    else if (!tiling.rowLoops.empty())
      rowBytes +=
          std::abs(getTypicalValue(access.strides[tiling.rowLoops.back()])) *
          width;
  }
  int64_t tiles = countTypicalTiles(nest, tiling);
  bool mayHaveFewTiles =
      divideCeilSigned(nest.getTripCount(tiling.rowLoops).getFactor(),
                       tiling.rows) < kMinParallelTiles;
  if (weightBytes <= core.cacheBytes &&
      (tiles >= kMinParallelTiles && (weightBytes == 0 || !mayHaveFewTiles)))
    return 0;
  int64_t most =
      std::max<int64_t>(core.cacheBytes / (rowBytes * tiling.rows), 1);
  // Equal chunks keep the last from reading all weights for a few rows.
  return tiles > most ? divideCeilSigned(tiles, divideCeilSigned(tiles, most))
                      : most;
}

//===----------------------------------------------------------------------===//
// Tilings
//===----------------------------------------------------------------------===//

/// Lanes run across the rows of a block. Other rows go one by one, since they
/// may be few and long, and threads have to share them.
static Tiling tileRowReduction(const LoopNest &nest, const Core &core,
                               bool isInBlock) {
  Tiling tiling;
  tiling.rowLoops = llvm::to_vector(nest.getParallelLoops());
  if (!isInBlock || tiling.rowLoops.empty())
    return tiling;
  Size rows = nest.sizes[tiling.rowLoops.back()];
  int64_t lanes = std::min({rows.getUpperBound(), countVectorLanes(nest, core),
                            countPartialResults(nest)});
  if (lanes < 2)
    return tiling;
  tiling.laneLoop = tiling.rowLoops.pop_back_val();
  tiling.lanes = static_cast<int64_t>(llvm::bit_floor<uint64_t>(lanes));
  tiling.paddedLanes = tiling.lanes;
  tiling.numBlocks = rows.ceilDiv(tiling.lanes);
  return tiling;
}

Tiling qtensor::chooseTiling(const LoopNest &nest, const Core &core,
                             bool isInBlock) {
  if (isRowReduction(nest))
    return tileRowReduction(nest, core, isInBlock);
  Tiling tiling;
  tiling.laneLoop = chooseLaneLoop(nest, countVectorLanes(nest, core));
  for (unsigned loop : nest.getParallelLoops()) {
    bool changesWeights =
        llvm::any_of(nest.getStepAccesses(), [&](unsigned index) {
          return isWeights(nest, tiling, index) &&
                 nest.accesses[index].dependsOn(loop);
        });
    if (loop != tiling.laneLoop)
      (changesWeights ? tiling.groupLoops : tiling.rowLoops).push_back(loop);
  }
  chooseShape(nest, /*plan=*/nullptr, tiling, core);
  if (std::optional<int64_t> rows = countAlternatingRows(nest, tiling)) {
    tiling.rows = *rows;
    tiling.rowsWrap = false;
    tiling.rowsAlternate = true;
  }
  shapeEpilogue(nest, tiling, core);
  // A cache is mostly read for one new position.
  tiling.hasLoneRowBody =
      llvm::any_of(nest.getStepAccesses(), [&](unsigned index) {
        return nest.accesses[index].isState;
      });
  // A block of rows is small, and is one thread's.
  if (!isInBlock)
    tiling.tilesPerChunk = chooseTilesPerChunk(nest, tiling, core);
  return tiling;
}

double qtensor::chooseRegisterTile(const LoopNest &nest, ContractionPlan &plan,
                                   const Core &core, bool isInBlock) {
  Tiling tiling = getTiling(nest, plan, core);
  double cost = chooseShape(nest, &plan, tiling, core);
  plan.tileRows = tiling.rows;
  plan.tileColumns = tiling.paddedLanes;
  plan.options[kWrapOption] = tiling.rowsWrap;
  if (!isInBlock)
    plan.options[kChunkOption] = chooseTilesPerChunk(nest, tiling, core);
  return cost * plan.instruction->cycles;
}

bool qtensor::isRegisterTile(const LoopNest &nest, const ContractionPlan &plan,
                             const Core &core) {
  int64_t vectorLanes = countVectorLanes(nest, core);
  Tiling tiling = getTiling(nest, plan, core);
  bool hasConstant = static_cast<bool>(nest.accesses[plan.weights].constant);
  int64_t mostVectors = nest.sizes[plan.columnLoop].isStatic() ? 4 : 2;
  int64_t mostRows = tiling.rowsWrap && !plan.rowLoops.empty()
                         ? kMaxRows
                         : getMostStraightRows(nest, &plan, tiling);
  return nest.accesses[plan.activation].storageType.isInteger(
             plan.instruction->factorBits) &&
         (hasConstant || (plan.instruction->takesComputedWeights &&
                          tiling.lanes == tiling.paddedLanes)) &&
         llvm::isPowerOf2_64(plan.tileColumns) &&
         plan.tileColumns >= vectorLanes &&
         plan.tileColumns <= mostVectors * vectorLanes &&
         plan.tileRows <= std::min(mostRows, kMaxRows);
}

Tiling qtensor::getTiling(const LoopNest &nest, const ContractionPlan &plan,
                          const Core &core) {
  Size columns = nest.sizes[plan.columnLoop];
  Tiling tiling;
  tiling.laneLoop = plan.columnLoop;
  tiling.paddedLanes = plan.tileColumns;
  tiling.lanes = columns.isStatic()
                     ? std::min(plan.tileColumns, columns.getStatic())
                     : plan.tileColumns;
  tiling.numBlocks = columns.ceilDiv(tiling.lanes);
  tiling.groupLoops = plan.groupLoops;
  tiling.rowLoops = plan.rowLoops;
  tiling.rows = plan.tileRows;
  tiling.rowsWrap = plan.getOption(kWrapOption) != 0;
  tiling.tilesPerChunk = plan.getOption(kChunkOption);
  shapeEpilogue(nest, tiling, core);
  return tiling;
}
