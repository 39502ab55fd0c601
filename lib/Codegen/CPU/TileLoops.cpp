//===- TileLoops.cpp - Visit one thread's tiles of a nest -----------------===//

#include "TileLoops.h"

using namespace mlir;
using namespace mlir::qtensor;

/// A cache of keys or values comes from memory. If the steps of a sum are far
/// apart, the lines of a later tile are fetched, and else those of a
/// later step.
static int64_t choosePrefetchDistance(const LoopNest &nest,
                                      const Tiling &tiling,
                                      const Access &access) {
  constexpr int64_t kBytesAlongLanes = 192, kBytesAlongSteps = 2048;
  constexpr int64_t kMostNearBytes = 512;
  if (!access.isState || !tiling.laneLoop ||
      access.strides[*tiling.laneLoop] != 1)
    return 0;
  int64_t width = getByteWidth(access.storageType);
  bool areStepsFar =
      access.strides.back().getUpperBound() * width > kMostNearBytes;
  return (areStepsFar ? kBytesAlongLanes : kBytesAlongSteps) / width;
}

TileOperands NestSite::passOperands(
    const Tiling &tiling,
    function_ref<std::optional<Operand>(unsigned)> passOwn) const {
  TileOperands operands;
  for (auto [index, access] : llvm::enumerate(nest.accesses)) {
    Operand &operand = operands.accesses.emplace_back();
    if (std::optional<Operand> table = kernel.passPackedTable(access)) {
      operand = std::move(*table);
    } else if (!access.constant || access.isGathered) {
      operand = kernel.pass(access);
      if (llvm::is_contained(nest.getStepAccesses(), index))
        operand.prefetchDistance = choosePrefetchDistance(nest, tiling, access);
    } else if (auto own = passOwn ? passOwn(index) : std::nullopt) {
      operand = std::move(*own);
    } else {
      operand = kernel.pass(
          packConstant(nest, access, {tiling.laneLoop, tiling.lanes}));
    }
  }
  return operands;
}

TileOperands NestSite::passOperands(
    const Tiling &tiling, const ContractionPlan &plan,
    function_ref<Operand(PackedConstant &)> passPacked) const {
  return passOperands(tiling, [&](unsigned access) -> std::optional<Operand> {
    if (access != plan.weights)
      return std::nullopt;
    PackedConstant packed = packWeights(
        nest, plan, {plan.columnLoop, tiling.lanes, tiling.paddedLanes});
    return passPacked ? passPacked(packed) : passAsPacked(plan, packed);
  });
}

Operand NestSite::passAsPacked(const ContractionPlan &plan,
                               const PackedConstant &weights) const {
  kernel.getTables().record(nest, plan, weights);
  return kernel.pass(weights);
}

Value Prefetch::emitStep(IndexBuilder &b, Value weights, Value address) const {
  auto fetch = [&](Value line) { emitPrefetch(b, weights, line); };
  if (spansLines)
    b.loopBy(address, b.add(address, pace), b.size(kLineBytes), fetch);
  else
    fetch(address);
  return b.add(address, pace);
}

Prefetch PanelPart::getPrefetch(IndexBuilder &b, Value next, int64_t numSteps,
                                int64_t width) const {
  // Among a few tiles, one fetch for each step of vectors reaches every line.
  constexpr int64_t kMostLinesPerFetch = 8;
  Value pace = b.div(b.add(numTiles, b.size(width - 1)), numTiles);
  return {b.add(next, b.mul(b.mul(tile, pace), b.size(numSteps))), pace,
          /*spansLines=*/width > kMostLinesPerFetch * kLineBytes};
}

void TileVisit::forEachBlock(IndexBuilder &b, const Tiling &tiling,
                             function_ref<void(Value)> body) const {
  if (block)
    return body(block);
  b.loop(b.size(0), b.size(tiling.numBlocks), body);
}

void qtensor::forEachTile(const NestSite &site, const Tiling &tiling,
                          Size numTiles,
                          function_ref<void(const TileVisit &)> body) {
  IndexBuilder &b = site.kernel.getBuilder();
  Value groups = b.size(site.nest.getTripCount(tiling.groupLoops));
  Value blocks = b.size(tiling.numBlocks), tiles = b.size(numTiles);
  if (tiling.tilesPerChunk == 0)
    return site.share.forEach(b, b.mul(tiles, groups), [&](Value item) {
      body({b.rem(item, groups), b.div(item, groups)});
    });

  // A panel is the weights of one block of one group. With a single chunk, as
  // in the last layers of a network, threads so split the weights among them.
  Value panels = b.mul(groups, blocks);
  Value fullChunk = b.min(b.size(tiling.tilesPerChunk), tiles);
  site.share.forEach(b, b.mul(tiles, panels), [&](Value item) {
    Value itemsPerChunk = b.mul(fullChunk, panels);
    Value firstTile = b.mul(b.div(item, itemsPerChunk), fullChunk);
    Value chunk = b.min(fullChunk, b.sub(tiles, firstTile));
    Value within = b.rem(item, itemsPerChunk);
    Value panel = b.div(within, chunk), tile = b.rem(within, chunk);
    body({b.div(panel, blocks), b.add(firstTile, tile), b.rem(panel, blocks),
          PanelPart{tile, chunk}});
  });
}

SmallVector<Value>
qtensor::emitUnits(IndexBuilder &b, TileMemory &memory, const LoopNest &nest,
                   const ContractionPlan &plan, const Operand &weights,
                   std::optional<PanelPart> part, SmallVector<Value> state,
                   function_ref<SmallVector<Value>(Value, ValueRange)> body) {
  // The address of a prefetch is carried last.
  size_t count = state.size();
  std::optional<Prefetch> prefetch;
  if (part && weights.blockStride) {
    prefetch = part->getPrefetch(
        b, memory.getAddress(weights, 0, {{}, *weights.blockStride}),
        plan.getDepth(nest) / plan.unit, plan.unit * plan.tileColumns);
    state.push_back(prefetch->first);
  }
  auto emitUnit = [&](Value unit, ValueRange carried) {
    Value ahead = prefetch
                      ? prefetch->emitStep(b, weights.memory, carried.back())
                      : Value();
    SmallVector<Value> next = body(unit, carried.take_front(count));
    if (ahead)
      next.push_back(ahead);
    return next;
  };
  // Units are not unrolled. LLVM would regroup the additions of neighbouring
  // ones, for which a full tile has no registers to spare.
  state =
      memory.emitLoops(plan.tapLoops, state, [&](const RowVectors &carried) {
        return b.loop(b.size(0), b.size(plan.getUnitsPerRun()), carried,
                      emitUnit);
      });
  state.truncate(count);
  return state;
}

/// If a run-time size is too short for `rows`, it goes one row at a time.
static void forStraightRows(IndexBuilder &b, const LoopNest &nest,
                            const Tiling &tiling, ArrayRef<Point> rows,
                            function_ref<void(ArrayRef<Point>)> body) {
  unsigned loop = tiling.rowLoops.back();
  Value length = b.size(nest.sizes[loop]);
  auto forEachRow = [&] {
    b.loop(b.size(0), length, [&](Value index) {
      Point row = rows.front();
      row[loop] = {index};
      body(row);
    });
  };
  b.when(b.isLess(length, b.size(tiling.rows)), forEachRow,
         [&] { body(rows); });
}

void qtensor::forRows(const NestSite &site, const Tiling &tiling,
                      const TileVisit &visit,
                      function_ref<void(ArrayRef<Point>)> body) {
  IndexBuilder &b = site.kernel.getBuilder();
  const LoopNest &nest = site.nest;
  constexpr int64_t kMinHalvedRows = 4;
  SmallVector<Point> rows =
      locateRows(b, nest, tiling, visit.group, visit.tile);
  if (!tiling.rowsWrap && tiling.rows > 1 &&
      !nest.sizes[tiling.rowLoops.back()].isStatic())
    return forStraightRows(b, nest, tiling, rows, body);
  // A run-time size may leave few rows, of which a whole tile would waste most.
  Size all = nest.getTripCount(tiling.rowLoops);
  if (all.isStatic() || !tiling.rowsWrap || tiling.rows < kMinHalvedRows ||
      all.getFactor() > tiling.rows ||
      !(tiling.numBlocks.isStatic() || tiling.hasLoneRowBody))
    return body(rows);
  Value left = b.sub(b.size(all), b.mul(visit.tile, b.size(tiling.rows)));
  auto emitFirst = [&](int64_t count) {
    body(ArrayRef(rows).take_front(count));
  };
  int64_t half = tiling.rows / 2;
  auto emitFew = [&] {
    if (!tiling.hasLoneRowBody)
      return emitFirst(half);
    b.when(
        b.isLess(b.size(1), left), [&] { emitFirst(half); },
        [&] { emitFirst(1); });
  };
  b.when(b.isLess(b.size(half), left), [&] { body(rows); }, emitFew);
}

void qtensor::emitAllTiles(const NestSite &site, const Tiling &tiling,
                           const TileOperands &operands,
                           MicroKernel microKernel) {
  IndexBuilder &b = site.kernel.getBuilder();
  auto visitTile = [&](const TileVisit &visit) {
    forRows(site, tiling, visit, [&](ArrayRef<Point> rows) {
      visit.forEachBlock(b, tiling, [&](Value block) {
        emitTile(b, site.nest, tiling, operands, rows, block, microKernel);
      });
    });
  };
  forEachTile(site, tiling, countRowTiles(site.nest, tiling), visitTile);
}
