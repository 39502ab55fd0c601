//===- BlockMatmul.cpp - A matmul with steps by block, on a GPU -----------===//
//
// A block of threads takes one panel of weights and up to 64 rows. One kernel
// serves a prompt and a single token, so how its warps share that work is
// decided at run time. The blocks of a sum are taken in order, so no warp can
// take a part of one.
//
//===----------------------------------------------------------------------===//

#include "BlockMatmul.h"

#include "WarpProduct.h"
#include "Words.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

constexpr int64_t kPanelWarps = kPlainThreads / qtensor::kWarpSize;
constexpr int64_t kPanelColumns = kPanelWarps * kFragmentColumns;

/// Returns the largest divisor of `count` that is at most `limit`.
static int64_t findDivisor(int64_t count, int64_t limit) {
  while (count % limit != 0)
    --limit;
  return limit;
}

namespace {

class BlockMatmulEmitter {
public:
  BlockMatmulEmitter(KernelRewriter &kernel, const LoopNest &nest,
                     BlockLoops loops);

  exec::GridAttr emit(const Chip &chip);

private:
  /// The results of one thread.
  struct Tile {
    /// From the first of the block's rows, and of the panel's columns.
    SmallVector<Value> rows;
    Value firstLane;
    int64_t lanes;
  };

  void prefetchPanel();
  void emitResults(const Tile &tile, int64_t termsPerRound,
                   MicroKernel sumBlock);
  void emitOnTensorCores(Value firstRow, int64_t halves, Value firstLane,
                         int64_t numFragments);
  SmallVector<Words> loadWeights(TileMemory &memory, const OwnTerms &terms,
                                 BlockPanels::Window window);
  void emitFewOrMany(Value count, int64_t fewRows, function_ref<void()> emitFew,
                     function_ref<void()> emitMany);
  void emitByWarps(Value count);
  void emitByThreads(Value count);

  KernelRewriter &kernel;
  IndexBuilder &b;
  const LoopNest &nest;
  BlockLoops loops;
  const Expression &blockSums;
  SmallVector<unsigned> rowLoops;
  int64_t numColumns, numTerms, panelLanes;
  BlockPanels panels;
  /// It is set if the sum of a block suits the tensor cores.
  std::optional<IntegerProduct> product;
  Value thread, panel, firstBlockRow;
};

} // namespace

BlockMatmulEmitter::BlockMatmulEmitter(KernelRewriter &kernel,
                                       const LoopNest &nest, BlockLoops loops)
    : kernel(kernel), b(kernel.getBuilder()), nest(nest), loops(loops),
      blockSums(*nest.value.findReduction()->findNested()),
      rowLoops(llvm::to_vector(nest.getParallelLoops())),
      numColumns(nest.sizes[loops.columns].getStatic()),
      numTerms(nest.sizes[loops.terms].getStatic()),
      panelLanes(std::min(numColumns, kPanelColumns)),
      panels(kernel, nest, loops, {loops.columns, panelLanes, kPanelColumns}),
      product(IntegerProduct::match(blockSums.op)),
      thread(emitThreadIndex(b, kPlainThreads)) {
  llvm::erase(rowLoops, loops.columns);
  const Access &activation = nest.accesses[*blockSums.operands[0].access];
  if (product && (!product->splitsIntoBytes() || !activation.buffer ||
                  activation.constant ||
                  activation.storageType != activation.elementType ||
                  panelLanes != kPanelColumns))
    product.reset();
}

/// The weights are on their way while the earlier kernel ends.
void BlockMatmulEmitter::prefetchPanel() {
  constexpr int64_t kCacheLineBytes = 128;
  Value bytes = b.size(panels.getPanelBytes()), start = b.mul(panel, bytes);
  b.loopBy(b.mul(thread, b.size(kCacheLineBytes)), bytes,
           b.size(kPlainThreads * kCacheLineBytes), [&](Value line) {
             emitPrefetch(b, panels.getStream(), b.add(start, line));
           });
}

/// The loads of `termsPerRound` terms start together, if blocks are that short.
void BlockMatmulEmitter::emitResults(const Tile &tile, int64_t termsPerRound,
                                     MicroKernel sumBlock) {
  Tiling tiling;
  tiling.laneLoop = loops.columns;
  tiling.lanes = tile.lanes;
  tiling.stepsPerRound = std::gcd(numTerms, kFragmentDepth);
  if (loops.blocks)
    tiling.blocksPerRound =
        findDivisor(nest.sizes[*loops.blocks].getStatic(),
                    std::max<int64_t>(termsPerRound / numTerms, 1));

  BlockPanels::Window window{panel, tile.firstLane, tile.lanes};
  auto inPanels = llvm::filter_to_vector(
      llvm::seq<unsigned>(nest.accesses.size()),
      [&](unsigned access) { return panels.find(access, window).has_value(); });
  TileOperands operands = passOperands(kernel, nest, tiling, inPanels);
  // The last panel moves back over its neighbour.
  for (Operand &operand : operands.accesses)
    operand.alignedLanes =
        std::gcd(operand.alignedLanes.value_or(1), numColumns);
  for (unsigned access : inPanels)
    operands.accesses[access] = *panels.find(access, window);
  Value column = b.add(
      b.min(b.mul(panel, b.size(panelLanes)), b.size(numColumns - panelLanes)),
      tile.firstLane);

  // Rows past the end repeat the last one.
  Value lastRow = b.sub(b.size(nest.getTripCount(rowLoops)), b.size(1));
  SmallVector<Point> points(tile.rows.size(), Point(nest.sizes.size()));
  for (auto [row, point] : llvm::zip_equal(tile.rows, points)) {
    delinearize(b, nest, b.min(b.add(firstBlockRow, row), lastRow), rowLoops,
                point);
    point[loops.columns] = {column};
  }
  emitTile(b, nest, tiling, operands, points, /*block=*/{}, sumBlock);
}

/// Returns the thread's terms for each column of `window`.
SmallVector<Words> BlockMatmulEmitter::loadWeights(TileMemory &memory,
                                                   const OwnTerms &terms,
                                                   BlockPanels::Window window) {
  auto loadLine = [&](int64_t term) {
    return toWords(b, panels.loadLine(memory, {terms.locate(term)}, window));
  };
  SmallVector<Words> columns;
  if (!panels.hasNibbles()) {
    Words low = loadLine(0), high = loadLine(BlockPanels::kDepth);
    for (auto [first, second] : llvm::zip_equal(low, high))
      columns.push_back({first, second});
    return columns;
  }
  Value mask = emitWord(b, 0x01010101 * kLargestNibble);
  for (Value word : loadLine(0)) {
    Value high = arith::ShRUIOp::create(b, word, emitWord(b, kNibbleBits));
    Value low = arith::AndIOp::create(b, word, mask);
    columns.push_back({low, arith::AndIOp::create(b, high, mask)});
  }
  return columns;
}

/// Emits a warp's tile, of one or both `halves` of a fragment's rows.
void BlockMatmulEmitter::emitOnTensorCores(Value firstRow, int64_t halves,
                                           Value firstLane,
                                           int64_t numFragments) {
  // A round has as many instructions as this, and the loads for them all.
  constexpr int64_t kProductsPerRound = 8;
  WarpLane lane(b, thread);
  Tile tile{{},
            b.add(firstLane, b.mul(lane.quarter, b.size(2 * numFragments))),
            2 * numFragments};
  for (int64_t half : llvm::seq(halves))
    tile.rows.push_back(
        b.add(b.add(firstRow, lane.line), b.size(half * kHalfRows)));
  BlockPanels::Window window{
      panel, b.add(firstLane, b.mul(lane.line, b.size(numFragments))),
      numFragments};

  const Access &access = nest.accesses[*blockSums.operands[0].access];
  Operand activation = kernel.pass(access);
  int64_t width = getLoadWidth(access, activation, loops.terms, numTerms);
  WarpProduct warp(b, product->factors[0], product->factors[1], numFragments);
  auto sumBlock = [&](TileMemory &memory, const RowVectors &first) {
    auto emitStep = [&](Value step, ValueRange partialSums) {
      OwnTerms terms(b, numTerms, step, lane);
      auto rows = llvm::map_to_vector(llvm::seq(halves), [&](int64_t half) {
        return terms.load(activation.memory,
                          memory.getAddress(activation, half),
                          activation.strides[loops.terms], width);
      });
      return warp.add(terms, rows, loadWeights(memory, terms, window),
                      partialSums);
    };
    SmallVector<Value> partialSums = warp.getZeros();
    int64_t steps = llvm::divideCeilSigned(numTerms, kFragmentDepth);
    int64_t unrolled = findDivisor(steps, kProductsPerRound / numFragments);
    partialSums = b.loop(b.size(0), b.size(steps / unrolled), partialSums,
                         [&](Value round, SmallVector<Value> carried) {
                           Value step = b.mul(round, b.size(unrolled));
                           for (int64_t next : llvm::seq(unrolled))
                             carried =
                                 emitStep(b.add(step, b.size(next)), carried);
                           return carried;
                         });
    return llvm::map_to_vector(llvm::seq(halves), [&](int64_t half) {
      return b.createOrFold<arith::AddIOp>(
          warp.finish(partialSums, half, /*firstColumn=*/0, tile.lanes),
          first[half]);
    });
  };
  emitResults(tile, kProductsPerRound / numFragments * kFragmentDepth,
              sumBlock);
}

/// Chooses by the block's `count` of rows, unless their bound decides it.
void BlockMatmulEmitter::emitFewOrMany(Value count, int64_t fewRows,
                                       function_ref<void()> emitFew,
                                       function_ref<void()> emitMany) {
  Size rows = nest.getTripCount(rowLoops);
  if (rows.getUpperBound() <= fewRows)
    emitFew();
  else if (rows.isStatic())
    emitMany();
  else
    b.when(b.isLess(b.size(fewRows), count), emitMany, emitFew);
}

/// With few rows, each warp takes them all, and a fragment of the columns. With
/// many, it takes all columns, and a fragment of the rows.
void BlockMatmulEmitter::emitByWarps(Value count) {
  constexpr int64_t kFewRows = 4 * kHalfRows;
  Value warp = b.div(thread, b.size(qtensor::kWarpSize));
  auto emitFew = [&] {
    b.loopBy(b.size(0), count, b.size(kHalfRows), [&](Value firstRow) {
      emitOnTensorCores(firstRow, /*halves=*/1,
                        b.mul(warp, b.size(kFragmentColumns)),
                        /*numFragments=*/1);
    });
  };
  auto emitMany = [&] {
    Value firstRow = b.mul(warp, b.size(kFragmentRows));
    b.when(b.isLess(firstRow, count), [&] {
      emitOnTensorCores(firstRow, /*halves=*/2, b.size(0), kPanelWarps);
    });
  };
  emitFewOrMany(count, kFewRows, emitFew, emitMany);
}

/// Each thread takes a column, and each warp some of the rows.
void BlockMatmulEmitter::emitByThreads(Value count) {
  constexpr int64_t kRows = 4;
  Value warp = b.div(thread, b.size(qtensor::kWarpSize));
  Value lane =
      b.min(b.rem(thread, b.size(qtensor::kWarpSize)), b.size(panelLanes - 1));
  auto emitRows = [&](int64_t rows) {
    b.loopBy(b.mul(warp, b.size(rows)), count, b.size(kPanelWarps * rows),
             [&](Value firstRow) {
               Tile tile{{}, lane, /*lanes=*/1};
               for (int64_t row : llvm::seq(rows))
                 tile.rows.push_back(b.add(firstRow, b.size(row)));
               emitResults(tile, kFragmentDepth, /*sumBlock=*/nullptr);
             });
  };
  emitFewOrMany(
      count, kPanelWarps, [&] { emitRows(1); }, [&] { emitRows(kRows); });
}

exec::GridAttr BlockMatmulEmitter::emit(const Chip &chip) {
  constexpr int64_t kBlockRows = kPanelWarps * kFragmentRows;
  // Blocks that run together share their rows, which so come from memory once.
  int64_t numPanels = llvm::divideCeilSigned(numColumns, panelLanes);
  Value block = emitBlockIndex(b);
  panel = b.rem(block, b.size(numPanels));
  firstBlockRow = b.mul(b.div(block, b.size(numPanels)), b.size(kBlockRows));
  prefetchPanel();
  emitWaitForEarlierKernel(b, chip);

  Size rows = nest.getTripCount(rowLoops);
  Value count = b.min(b.sub(b.size(rows), firstBlockRow), b.size(kBlockRows));
  if (product)
    emitByWarps(count);
  else
    emitByThreads(count);
  return b.getAttr<exec::GridAttr>(rows, kBlockRows, numPanels, kPlainThreads,
                                   /*sharedBytes=*/0, chip.overlapsLaunches);
}

exec::GridAttr qtensor::emitBlockMatmul(KernelRewriter &kernel,
                                        const LoopNest &nest, BlockLoops loops,
                                        const Chip &chip) {
  return BlockMatmulEmitter(kernel, nest, loops).emit(chip);
}
