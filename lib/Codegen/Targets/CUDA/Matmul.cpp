//===- Matmul.cpp - An implicit matmul on tensor cores --------------------===//

#include "TensorCores.h"
#include "Threads.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

namespace {

class MatmulEmitter {
public:
  MatmulEmitter(KernelRewriter &kernel, const LoopNest &nest,
                const ContractionPlan &plan, const BlockTile &tile,
                const Chip &chip);

  void emit();

private:
  /// The vectors of results that go through the epilogue together.
  struct Batch {
    SmallVector<Point> points;
    /// For each vector, the positions of its lanes among the thread's sums.
    SmallVector<SmallVector<int64_t>> sums;
    EarlyLoads loaded;
  };

  int64_t getNumColumns() const {
    return nest.sizes[plan.columnLoop].getStatic();
  }
  Point locateRow(Value row);
  Value locateLanes(Value column);
  SharedPanel makeActivationPanel();
  SharedPanel makeWeightPanel();
  void locateOutputs(TensorCores &cores);
  void loadEarly(bool areConstants);
  SmallVector<Value> emitSteps(TensorCores &cores);
  void addSplits(TensorCores &cores, MutableArrayRef<Value> sums);
  void emitOutputs(ArrayRef<Value> sums);

  KernelRewriter &kernel;
  IndexBuilder &b;
  const LoopNest &nest;
  const ContractionPlan &plan;
  const BlockTile &tile;
  const Chip &chip;
  Value thread;
  Value shared;
  /// The adjacent columns that a thread ends up with, and how many of those
  /// make one vector of the epilogue.
  int64_t ownColumns;
  int64_t lanes;
  Tiling tiling;
  TileOperands operands;
  std::vector<Batch> batches;
  /// The room in registers for loads that start early.
  int64_t spareBytes = 4 * tile.spareRegisters;
  Value group;
  Value firstRow;
  Value firstColumn;
};

} // namespace

MatmulEmitter::MatmulEmitter(KernelRewriter &kernel, const LoopNest &nest,
                             const ContractionPlan &plan, const BlockTile &tile,
                             const Chip &chip)
    : kernel(kernel), b(kernel.getBuilder()), nest(nest), plan(plan),
      tile(tile), chip(chip), thread(emitThreadIndex(b, tile.getThreads())),
      shared(getSharedMemory(b, kernel.getKernel(), tile.getSharedBytes())),
      ownColumns(
          std::gcd(tile.columns / tile.warpsAlongColumns / kThreadsPerRow,
                   kWidestCopy / getByteWidth(nest.getOutput().storageType))),
      lanes(std::gcd(ownColumns, getNumColumns())) {
  // Blocks that run together share their rows, which so come from memory once.
  Value block = emitBlockIndex(b);
  Value columnTiles =
      b.size(llvm::divideCeilSigned(getNumColumns(), tile.columns));
  Value groups = b.size(nest.getTripCount(plan.groupLoops));
  firstColumn = b.mul(b.rem(block, columnTiles), b.size(tile.columns));
  block = b.div(block, columnTiles);
  group = b.rem(block, groups);
  firstRow = b.mul(b.div(block, groups), b.size(tile.rows));
}

//===----------------------------------------------------------------------===//
// Addresses
//===----------------------------------------------------------------------===//

/// Rows past the end repeat the last one, and store its results again.
Point MatmulEmitter::locateRow(Value row) {
  Size count = nest.getTripCount(plan.rowLoops);
  row = b.add(firstRow, row);
  if (!count.divide(tile.rows))
    row = b.min(row, b.sub(b.size(count), b.size(1)));
  Point point(nest.sizes.size());
  delinearize(b, nest, group, plan.groupLoops, point);
  delinearize(b, nest, row, plan.rowLoops, point);
  return point;
}

/// Likewise for the vector that starts at a column of the tile.
Value MatmulEmitter::locateLanes(Value column) {
  column = b.add(firstColumn, column);
  return getNumColumns() % tile.columns == 0
             ? column
             : b.min(column, b.size(getNumColumns() - lanes));
}

SharedPanel MatmulEmitter::makeActivationPanel() {
  Operand operand = kernel.pass(nest.accesses[plan.activation]);
  auto findRow = [&](Value row) { return locate(b, operand, locateRow(row)); };
  auto findUnit = [this,
                   taps = Operand{{}, {}, {}, operand.strides}](Value unit) {
    if (plan.tapLoops.empty())
      return b.mul(unit, b.size(plan.unit));
    Point point(nest.sizes.size());
    Value perRun = b.size(plan.getUnitsPerRun());
    delinearize(b, nest, b.div(unit, perRun), plan.tapLoops, point);
    return b.add(locate(b, taps, point),
                 b.mul(b.rem(unit, perRun), b.size(plan.unit)));
  };
  return {b,
          tile,
          shared,
          /*offset=*/0,
          tile.rows,
          thread,
          {operand.memory, plan.unit, plan.getDepth(nest) / plan.unit, findRow,
           findUnit,
           /*isReread=*/!plan.tapLoops.empty()}};
}

/// A thread gets two columns of each fragment. The weights are put in an order
/// that makes its columns adjacent, so that it stores whole vectors.
SharedPanel MatmulEmitter::makeWeightPanel() {
  const Access &access = nest.accesses[plan.weights];
  int64_t numUnits = llvm::divideCeilSigned(plan.getDepth(nest), kWidestCopy);
  Operand operand;
  if (access.constant) {
    // All columns are one block, and each has its weights together.
    operand = kernel.pass(
        packWeights(nest, plan, {plan.columnLoop, getNumColumns()}));
    operand.strides[plan.columnLoop] = numUnits * kWidestCopy;
  } else {
    operand = kernel.pass(access);
  }
  auto findRow = [&](Value row) {
    Value two = b.size(2), fragmentSize = b.size(kFragmentColumns);
    Value within = b.rem(row, b.size(ownColumns * kThreadsPerRow));
    Value owner = b.div(b.rem(within, fragmentSize), two);
    Value own =
        b.add(b.mul(b.div(within, fragmentSize), two), b.rem(within, two));
    Value column =
        b.add(b.add(b.sub(row, within), b.mul(owner, b.size(ownColumns))), own);
    Value lane = b.rem(column, b.size(lanes));
    Point point(nest.sizes.size());
    delinearize(b, nest, group, plan.groupLoops, point);
    point[plan.columnLoop] = {b.add(locateLanes(b.sub(column, lane)), lane)};
    return locate(b, operand, point);
  };
  auto findUnit = [this](Value unit) {
    return b.mul(unit, b.size(kWidestCopy));
  };
  return {b,
          tile,
          shared,
          tile.rows * tile.slabBytes * tile.splits,
          tile.columns,
          thread,
          {operand.memory, kWidestCopy, numUnits, findRow, findUnit,
           /*isReread=*/false}};
}

//===----------------------------------------------------------------------===//
// Sums
//===----------------------------------------------------------------------===//

SmallVector<Value> MatmulEmitter::emitSteps(TensorCores &cores) {
  SharedPanel weights = makeWeightPanel(), activations = makeActivationPanel();
  int64_t steps = tile.countSteps(nest, plan);
  bool refills = steps > tile.stages;
  // A stage is refilled one step after it was multiplied, or two if warpgroups
  // are left to run on.
  int64_t pending = tile.usesWarpgroups && (!refills || tile.stages > 3);
  int64_t ahead = refills ? tile.stages - 1 - pending : steps;

  bool hasConstantWeights =
      static_cast<bool>(nest.accesses[plan.weights].constant);
  if (hasConstantWeights)
    for (int64_t step : llvm::seq(ahead))
      weights.emitCopies(b.size(step), b.size(step));
  loadEarly(/*areConstants=*/true);
  emitWaitForEarlierKernel(b, chip);
  for (int64_t step : llvm::seq(ahead)) {
    if (!hasConstantWeights)
      weights.emitCopies(b.size(step), b.size(step));
    activations.emitCopies(b.size(step), b.size(step));
    NVVM::CpAsyncCommitGroupOp::create(b);
  }
  loadEarly(/*areConstants=*/false);

  auto waitForCopies = [&](int64_t later) {
    NVVM::CpAsyncWaitGroupOp::create(b, later);
    if (tile.usesWarpgroups)
      NVVM::FenceProxyOp::create(
          b, NVVM::ProxyKind::async_shared,
          b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
    gpu::BarrierOp::create(b);
  };
  SmallVector<Value> sums(tile.getSumsPerThread(),
                          b.create<arith::ConstantIntOp>(0, /*width=*/32));
  if (!refills) {
    for (int64_t step : llvm::seq(steps)) {
      waitForCopies(steps - 1 - step);
      sums = cores.multiply(activations, weights, b.size(step), sums);
    }
    return cores.finish(sums);
  }
  sums = b.loop(
      b.size(0), b.size(steps), sums, [&](Value step, ValueRange carried) {
        auto refill = [&] {
          Value later = b.add(step, b.size(ahead));
          b.when(b.isLess(later, b.size(steps)), [&] {
            for (SharedPanel *panel : {&activations, &weights})
              panel->emitCopies(later, b.rem(later, b.size(tile.stages)));
          });
          NVVM::CpAsyncCommitGroupOp::create(b);
        };
        waitForCopies(ahead - 1);
        // Whichever runs by itself in the background is started first.
        if (!tile.usesWarpgroups)
          refill();
        SmallVector<Value> next = cores.multiply(
            activations, weights, b.rem(step, b.size(tile.stages)), carried);
        if (tile.usesWarpgroups)
          refill();
        cores.wait(pending);
        return next;
      });
  return cores.finish(sums);
}

/// Leaves the whole sums with the first split. Integer sums are exact in any
/// order.
void MatmulEmitter::addSplits(TensorCores &cores, MutableArrayRef<Value> sums) {
  int64_t threads = tile.getThreads() / tile.splits, count = std::ssize(sums);
  auto type = cast<MemRefType>(shared.getType());
  Value words = memref::ViewOp::create(
      b, type.clone({type.getNumElements() / 4}, b.getI32Type()), shared,
      b.size(0), ValueRange());
  Value own = b.rem(thread, b.size(threads));
  auto place = [&](Value earlier, int64_t index) {
    return b.add(b.add(own, b.mul(earlier, b.size(count * threads))),
                 b.size(index * threads));
  };
  gpu::BarrierOp::create(b);
  b.when(b.isLess(b.size(0), cores.getSplit()), [&] {
    for (int64_t index : llvm::seq(count))
      memref::StoreOp::create(b, sums[index], words,
                              place(b.sub(cores.getSplit(), b.size(1)), index));
  });
  gpu::BarrierOp::create(b);
  for (int64_t index : llvm::seq(count))
    for (int64_t earlier : llvm::seq(tile.splits - 1))
      sums[index] = arith::AddIOp::create(
          b, sums[index],
          memref::LoadOp::create(b, words, place(b.size(earlier), index)));
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

void MatmulEmitter::locateOutputs(TensorCores &cores) {
  // More results at once than this would not leave registers for their loads.
  constexpr int64_t kMaxResults = 32;
  tiling.laneLoop = plan.columnLoop;
  tiling.lanes = lanes;
  operands =
      passOperands(kernel, nest, tiling, {plan.activation, plan.weights});
  Value start =
      b.add(cores.getFirstColumn(),
            b.mul(b.rem(thread, b.size(kThreadsPerRow)), b.size(ownColumns)));
  SmallVector<Point> rows;
  for (int64_t row : llvm::seq(2 * cores.getRowFragments()))
    rows.push_back(locateRow(cores.getRow(row / 2, row % 2)));

  int64_t columns = 2 * cores.getColumnFragments();
  for (int64_t first = 0; first < columns; first += lanes) {
    int64_t within = first % ownColumns;
    int64_t offset = (first - within) * kThreadsPerRow + within;
    // Unless it may have to move back, the offset ends up in the addresses.
    Index column = getNumColumns() % tile.columns == 0
                       ? Index{locateLanes(start), offset}
                       : Index{locateLanes(b.add(start, b.size(offset)))};
    if (batches.empty() ||
        std::ssize(batches.back().points) * lanes >= kMaxResults)
      batches.emplace_back();
    for (int64_t row : llvm::seq(std::ssize(rows))) {
      batches.back().points.emplace_back(rows[row])[plan.columnLoop] = column;
      batches.back().sums.push_back(llvm::map_to_vector(
          llvm::seq(first, first + lanes), [&](int64_t own) {
            return row / 2 * 2 * columns + own / 2 * 4 + row % 2 * 2 + own % 2;
          }));
    }
  }
}

/// Starts those of the epilogue's loads that spare registers can hold, so that
/// the sums hide the wait for them. Constants need not wait for the earlier
/// kernel.
void MatmulEmitter::loadEarly(bool areConstants) {
  int64_t bytes = 0;
  SmallVector<unsigned> accesses;
  for (auto [index, access] :
       llvm::drop_begin(llvm::enumerate(nest.accesses))) {
    if (index == plan.activation || index == plan.weights ||
        access.isGathered || static_cast<bool>(access.constant) != areConstants)
      continue;
    bool hasRows = llvm::any_of(
        plan.rowLoops, [&](unsigned loop) { return access.dependsOn(loop); });
    int64_t count =
        hasRows ? tile.getSumsPerThread()
                : tile.columns / tile.warpsAlongColumns / kThreadsPerRow;
    // Bytes that are not adjacent take a register each.
    bool isPacked = operands.accesses[index].alignedLanes >= 4 &&
                    operands.accesses[index].strides[plan.columnLoop] == 1;
    bytes += count * std::max<int64_t>(getByteWidth(access.storageType),
                                       isPacked ? 1 : 4);
    accesses.push_back(index);
  }
  if (bytes > spareBytes)
    return;
  spareBytes -= bytes;
  for (Batch &batch : batches)
    batch.loaded.insert_range(
        emitEarlyLoads(b, nest, tiling, operands, batch.points, accesses));
}

void MatmulEmitter::emitOutputs(ArrayRef<Value> sums) {
  auto toVector = [&](ArrayRef<int64_t> positions) -> Value {
    return vector::FromElementsOp::create(
        b, VectorType::get({lanes}, b.getI32Type()),
        llvm::map_to_vector(positions,
                            [&](int64_t index) { return sums[index]; }));
  };
  for (const Batch &batch : batches)
    emitEpilogue(b, nest, tiling, operands, batch.points,
                 llvm::map_to_vector(batch.sums, toVector), batch.loaded);
}

void MatmulEmitter::emit() {
  TensorCores cores(b, plan, tile, shared, thread);
  locateOutputs(cores);
  SmallVector<Value> sums = emitSteps(cores);
  if (tile.splits == 1)
    return emitOutputs(sums);
  addSplits(cores, sums);
  b.when(b.isLess(cores.getSplit(), b.size(1)), [&] { emitOutputs(sums); });
}

exec::GridAttr qtensor::emitMatmul(KernelRewriter &kernel, const LoopNest &nest,
                                   const ContractionPlan &plan,
                                   const Chip &chip) {
  IndexBuilder &b = kernel.getBuilder();
  BlockTile tile = *BlockTile::get(nest, plan, chip);
  Size rows = nest.getTripCount(plan.rowLoops);
  auto emit = [&] { MatmulEmitter(kernel, nest, plan, tile, chip).emit(); };
  if (rows.isStatic()) {
    emit();
  } else {
    // A grid has one block even if there are no rows, and that must wait too.
    b.when(b.isLess(b.size(0), b.size(rows)), emit);
    emitWaitForEarlierKernel(b, chip);
  }
  kernel.getKernel()->setAttr(
      NVVM::NVVMDialect::getMinctasmAttrName(),
      b.getI32IntegerAttr(static_cast<int32_t>(tile.blocksPerMultiprocessor)));
  int64_t repeats = nest.getTripCount(plan.groupLoops).getStatic() *
                    llvm::divideCeilSigned(
                        nest.sizes[plan.columnLoop].getStatic(), tile.columns);
  return b.getAttr<exec::GridAttr>(rows, tile.rows, repeats, tile.getThreads(),
                                   tile.getSharedBytes(),
                                   chip.overlapsLaunches);
}
