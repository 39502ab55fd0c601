//===- MicroTile.cpp - The results that are computed together -------------===//

#include "MicroTile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::qtensor;

/// More rows would hardly save loads, and each adds an epilogue to the code.
constexpr int64_t kMostTileRows = 4;

static int64_t getLength(const LoopNest &nest, unsigned loop) {
  return nest.sizes[loop].getStatic();
}

/// Returns the results that tiles of `extent` compute for each that is needed.
static double getRedundancy(int64_t length, int64_t extent) {
  return static_cast<double>(llvm::alignTo(length, extent)) /
         static_cast<double>(length);
}

/// Returns the one of `loops` that tiles of `rows` cover best.
static std::optional<unsigned>
chooseRowLoop(const LoopNest &nest, ArrayRef<unsigned> loops, int64_t rows) {
  std::optional<unsigned> best;
  for (unsigned loop : loops)
    if (getLength(nest, loop) >= rows &&
        (!best || getRedundancy(getLength(nest, loop), rows) <=
                      getRedundancy(getLength(nest, *best), rows)))
      best = loop;
  return best;
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

SmallVector<std::pair<int64_t, int64_t>>
qtensor::listDotTiles(const LoopNest &nest, const ContractionPlan &plan,
                      MicroCore core) {
  constexpr int64_t kMaxColumns = 4;
  SmallVector<std::pair<int64_t, int64_t>> tiles;
  int64_t most = std::min(kMaxColumns, getLength(nest, plan.columnLoop));
  for (int64_t columns = 1; columns <= most; ++columns)
    for (int64_t rows = 1; rows <= kMostTileRows && rows * columns <= core.sums;
         ++rows)
      if (rows == 1 || chooseRowLoop(nest, plan.rowLoops, rows))
        tiles.emplace_back(rows, columns);
  return tiles;
}

int64_t qtensor::countStepInstructions(const ContractionPlan &plan,
                                       const MicroTarget &target) {
  bool isCentred = plan.hasUnsignedActivation &&
                   plan.instruction->activations == Signs::Signed;
  return (plan.tileRows + plan.tileColumns) * target.getLoadCost() +
         plan.tileRows * isCentred +
         plan.tileRows * plan.tileColumns *
             static_cast<int64_t>(plan.instruction->cycles);
}

double qtensor::countInstructions(const LoopNest &nest,
                                  const ContractionPlan &plan,
                                  const MicroTarget &target) {
  constexpr int64_t kEpilogue = 10, kLoops = 8;
  MicroTile tile = MicroTile::choose(nest, &plan, target.core);
  double tiles = 1;
  for (auto [loop, extent] : llvm::enumerate(tile.extents))
    tiles *= static_cast<double>(
        llvm::divideCeilSigned(getLength(nest, loop), extent));
  int64_t depth = plan.getDepth(nest);
  int64_t epilogues = plan.tileRows * (tile.isVector ? 1 : plan.tileColumns);
  int64_t perTile = depth / plan.unit * countStepInstructions(plan, target) +
                    epilogues * kEpilogue + kLoops;
  // Of two that are equally fast, the one with fewer zeros takes less flash.
  return tiles * static_cast<double>(perTile) +
         static_cast<double>(depth) / 1024;
}

//===----------------------------------------------------------------------===//
// Other nests
//===----------------------------------------------------------------------===//

namespace {
/// What the bodies of an expression have.
struct BodyCensus {
  explicit BodyCensus(const Expression &expression) { add(expression); }

  int64_t numOps = 0;
  /// Whether they need 64 bits for more than the high word of a product.
  bool isWide = false;

private:
  void add(const Expression &expression) {
    for (const Expression &operand : expression.operands)
      add(operand);
    if (!expression.op)
      return;
    for (Operation &op :
         linalg::LinalgOp(expression.op).getBlock()->without_terminator()) {
      ++numOps;
      Type type = op.getResult(0).getType();
      isWide |= type.isInteger() && type.getIntOrFloatBitWidth() > 32 &&
                !isa<arith::ConstantOp, arith::ExtSIOp, arith::MulIOp,
                     arith::ShRSIOp>(op);
    }
  }
};
} // namespace

/// Returns the extent, up to `most`, at which a loop takes least time. A tile
/// costs as much as one more result.
static int64_t chooseExtent(int64_t length, int64_t most) {
  auto getCost = [&](int64_t extent) {
    return llvm::divideCeilSigned(length, extent) * (extent + 1);
  };
  int64_t best = 1;
  for (int64_t extent = 2; extent <= std::min(length, most); ++extent)
    best = getCost(extent) < getCost(best) ? extent : best;
  return best;
}

static MicroTile chooseUnplannedTile(const LoopNest &nest, MicroCore core) {
  // A tile has at most about so many ops, which keeps the code small.
  constexpr int64_t kMaxOps = 96;
  MicroTile tile{SmallVector<int64_t>(nest.numParallelLoops, 1)};
  if (tile.extents.empty())
    return tile;
  BodyCensus bodies(nest.value);
  unsigned inner = nest.numParallelLoops - 1;
  int64_t most =
      std::clamp<int64_t>(kMaxOps / (bodies.numOps + 1), 1, kMostTileRows);

  // A copy or a fill has as many lanes as its elements allow.
  int64_t lanes = core.lanes;
  if (bodies.numOps == 0 && lanes > 1 &&
      llvm::all_of(nest.accesses, [&](const Access &access) {
        return access.strides[inner] == 1;
      }))
    lanes = std::max(lanes,
                     std::min<int64_t>(
                         lanes * 4 / getByteWidth(nest.getOutput().storageType),
                         llvm::bit_floor<uint64_t>(getLength(nest, inner))));
  tile.columnLoop = inner;
  tile.isVector = lanes > 1 && !bodies.isWide &&
                  nest.getOutput().strides[inner] == 1 &&
                  getLength(nest, inner) >= lanes;

  // Results that read the same weights share their loads.
  SmallVector<unsigned> steps = nest.getStepAccesses();
  auto isShared = [&](unsigned loop) {
    return (loop != inner || !tile.isVector) &&
           llvm::any_of(steps, [&](unsigned index) {
             return !nest.accesses[index].dependsOn(loop);
           });
  };
  auto loops = llvm::reverse(nest.getParallelLoops());
  auto rows = llvm::find_if(loops, isShared);
  if (tile.isVector)
    tile.extents[inner] = lanes;
  if (rows != loops.end())
    tile.extents[*rows] = chooseExtent(getLength(nest, *rows), most);
  else if (!tile.isVector)
    tile.extents[inner] = chooseExtent(getLength(nest, inner), most);
  return tile;
}

MicroTile MicroTile::choose(const LoopNest &nest, const ContractionPlan *plan,
                            MicroCore core) {
  if (!plan)
    return chooseUnplannedTile(nest, core);
  MicroTile tile{SmallVector<int64_t>(nest.numParallelLoops, 1),
                 plan->columnLoop,
                 core.lanes > 1 && plan->tileColumns == core.lanes &&
                     !BodyCensus(nest.value).isWide};
  tile.extents[plan->columnLoop] = plan->tileColumns;
  if (auto loop = chooseRowLoop(nest, plan->rowLoops, plan->tileRows))
    tile.extents[*loop] = plan->tileRows;
  return tile;
}
