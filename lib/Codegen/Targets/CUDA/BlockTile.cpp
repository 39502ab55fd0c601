//===- BlockTile.cpp - Choose the tile of a block -------------------------===//

#include "BlockTile.h"

using namespace mlir;
using namespace mlir::qtensor;

using llvm::divideCeilSigned;

/// Rows, columns, warps along each, and splits. The smallest tiles, for layers
/// with few outputs, split the sum among their warps.
constexpr BlockTile kWarpTiles[] = {
    {16, 16, 1, 1, 4}, {16, 32, 1, 1, 4}, {32, 32, 2, 1, 2}, {32, 32, 2, 2},
    {64, 16, 4},       {64, 32, 4},       {64, 64, 2, 2},    {128, 32, 4},
    {128, 64, 2, 2},   {128, 128, 2, 4}};
constexpr BlockTile kWarpgroupTiles[] = {{64, 128, 4, 1, 1, true},
                                         {128, 64, 8, 1, 1, true},
                                         {128, 96, 8, 1, 1, true},
                                         {128, 128, 8, 1, 1, true},
                                         {128, 256, 8, 1, 1, true}};

static int64_t countBlocks(const LoopNest &nest, const ContractionPlan &plan,
                           const BlockTile &tile) {
  return nest.getTripCount(plan.groupLoops).getStatic() *
         divideCeilSigned(nest.getTripCount(plan.rowLoops).getUpperBound(),
                          tile.rows) *
         divideCeilSigned(nest.sizes[plan.columnLoop].getStatic(),
                          tile.columns);
}

/// Whether an epilogue has so many steps, or such wide ones, that it needs far
/// more registers than a rescale and a residual add do.
static bool isHeavy(const Expression &expression) {
  constexpr size_t kMaxLightOps = 48;
  if (!expression.op || expression.isReduction())
    return false;
  Block &body = *linalg::LinalgOp(expression.op).getBlock();
  auto isWide = [](Type type) {
    return type.isIntOrFloat() && type.getIntOrFloatBitWidth() > 32;
  };
  return body.getOperations().size() > kMaxLightOps ||
         llvm::any_of(body, [&](Operation &op) {
           return llvm::any_of(op.getResultTypes(), isWide);
         });
}

/// Returns the registers with which a thread does not spill.
static int64_t countRegisters(const BlockTile &tile, const LoopNest &nest,
                              const ContractionPlan &plan) {
  constexpr int64_t kLightEpilogue = 52, kHeavyEpilogue = 148, kFragments = 16;
  int64_t rowAddresses = tile.getStageBytes() / plan.unit / tile.getThreads();
  return tile.getSumsPerThread() + rowAddresses +
         (tile.usesWarpgroups ? 0 : kFragments) +
         (isHeavy(nest.value) ? kHeavyEpilogue : kLightEpilogue);
}

/// Shares a multiprocessor's registers and memory out among blocks and stages.
static bool fit(BlockTile &tile, const LoopNest &nest,
                const ContractionPlan &plan, const Chip &chip) {
  constexpr int64_t kRegisters = 1 << 16, kMaxThreadRegisters = 256,
                    kMaxStages = 8;
  constexpr int64_t kReservedBytes = 1 << 10, kMinStages = 3;
  tile.slabBytes = std::clamp<int64_t>(
      static_cast<int64_t>(llvm::PowerOf2Ceil(
          divideCeilSigned(plan.getDepth(nest), tile.splits))),
      kFragmentDepth, 128);
  int64_t registers = countRegisters(tile, nest, plan);
  if (registers > kMaxThreadRegisters)
    return false;
  int64_t steps = tile.countSteps(nest, plan),
          least = std::min(steps, kMinStages);
  int64_t needed =
      divideCeilSigned(countBlocks(nest, plan, tile), chip.numMultiprocessors);
  int64_t blocks = std::min(
      {kRegisters / tile.getThreads() / registers,
       (chip.sharedBytes + kReservedBytes) /
           (least * tile.getStageBytes() + kReservedBytes),
       // One more leaves room for a block of the next kernel to start early.
       needed + chip.overlapsLaunches});
  if (blocks == 0)
    return false;
  tile.blocksPerMultiprocessor = blocks;
  tile.spareRegisters =
      std::min(kRegisters / tile.getThreads() / blocks, kMaxThreadRegisters) -
      registers;
  tile.stages = std::min(
      {steps, kMaxStages,
       ((chip.sharedBytes + kReservedBytes) / blocks - kReservedBytes) /
           tile.getStageBytes()});
  return true;
}

/// Returns a guess at the cycles of the busiest multiprocessor, from an H100's
/// published rates. It only has to rank the tiles.
static double estimateCycles(const BlockTile &tile, const LoopNest &nest,
                             const ContractionPlan &plan, const Chip &chip) {
  constexpr double kBytesPerCycle = 40, kOutputsPerCycle = 8, kLatency = 700;
  constexpr double kBlockCycles = 150, kStepCycles = 60;
  double productsPerCycle = plan.instruction->getProductsPerCycle();
  auto steps = static_cast<double>(tile.countSteps(nest, plan));
  auto outputs = static_cast<double>(tile.rows * tile.columns);
  auto depth = static_cast<double>(plan.getDepth(nest));
  double copies =
      depth * static_cast<double>(tile.rows + tile.columns) / kBytesPerCycle;
  double products = steps * static_cast<double>(tile.slabBytes * tile.splits) *
                    outputs / productsPerCycle;
  double busy =
      std::max(copies, products) + outputs / kOutputsPerCycle + kBlockCycles;
  double waiting =
      2 * kLatency +
      steps *
          std::max(kStepCycles, kLatency / static_cast<double>(tile.stages));
  int64_t blocks =
      divideCeilSigned(countBlocks(nest, plan, tile), chip.numMultiprocessors);
  // Blocks that share a multiprocessor work while the others wait.
  return std::max(static_cast<double>(blocks) * busy,
                  static_cast<double>(
                      divideCeilSigned(blocks, tile.blocksPerMultiprocessor)) *
                      (busy + waiting));
}

/// Returns the tiles for the instruction of `plan` that fit a multiprocessor.
static SmallVector<BlockTile, 0> getCandidates(const LoopNest &nest,
                                               const ContractionPlan &plan,
                                               const Chip &chip) {
  SmallVector<BlockTile, 0> tiles(plan.instruction->rows == kFragmentRows
                                      ? ArrayRef(kWarpTiles)
                                      : ArrayRef(kWarpgroupTiles));
  llvm::erase_if(tiles,
                 [&](BlockTile &tile) { return !fit(tile, nest, plan, chip); });
  return tiles;
}

constexpr StringRef kSplitsOption = "splits";

llvm::Expected<double> BlockTile::choose(const LoopNest &nest,
                                         ContractionPlan &plan,
                                         const Chip &chip) {
  SmallVector<BlockTile, 0> tiles = getCandidates(nest, plan, chip);
  if (tiles.empty())
    return llvm::createStringError("its epilogue needs too many registers");
  auto estimate = [&](const BlockTile &tile) {
    return estimateCycles(tile, nest, plan, chip);
  };
  const BlockTile &best = *std::ranges::min_element(tiles, {}, estimate);
  plan.tileRows = best.rows;
  plan.tileColumns = best.columns;
  plan.options[kSplitsOption] = best.splits;
  return estimate(best);
}

std::optional<BlockTile> BlockTile::get(const LoopNest &nest,
                                        const ContractionPlan &plan,
                                        const Chip &chip) {
  for (const BlockTile &tile : getCandidates(nest, plan, chip))
    if (tile.rows == plan.tileRows && tile.columns == plan.tileColumns &&
        tile.splits == plan.getOption(kSplitsOption))
      return tile;
  return std::nullopt;
}
