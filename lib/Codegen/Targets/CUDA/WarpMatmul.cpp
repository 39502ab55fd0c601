//===- WarpMatmul.cpp - A matmul whose warps load their own factors -------===//
//
// It needs no barrier and no shared memory, so it can join a kernel that works
// by rows. That makes one kernel of attention.
//
//===----------------------------------------------------------------------===//

#include "WarpMatmul.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

constexpr int64_t kMostWarpColumns = 4 * kFragmentColumns;

/// Returns the activation's factor, and that of the weights.
static std::pair<Factor, Factor> getFactors(const LoopNest &nest,
                                            const ContractionPlan &plan) {
  auto [first, second] =
      IntegerProduct::match(nest.value.findReduction()->op)->factors;
  return plan.weights == nest.getStepAccesses()[1] ? std::pair(first, second)
                                                   : std::pair(second, first);
}

static Size countWarpTiles(const LoopNest &nest, const ContractionPlan &plan) {
  return nest.getTripCount(plan.groupLoops) *
         nest.getTripCount(plan.rowLoops).ceilDiv(plan.tileRows) *
         nest.sizes[plan.columnLoop].ceilDiv(plan.tileColumns);
}

bool qtensor::isWarpTile(const LoopNest &nest, const ContractionPlan &plan) {
  auto isInMemory = [&](unsigned index) {
    const Access &access = nest.accesses[index];
    return access.buffer && access.storageType == access.elementType;
  };
  return isInMemory(plan.activation) && isInMemory(plan.weights) &&
         !plan.runLoops.empty() && plan.tileRows == kFragmentRows &&
         plan.tileColumns >= kFragmentColumns &&
         plan.tileColumns <= kMostWarpColumns &&
         llvm::isPowerOf2_64(plan.tileColumns);
}

llvm::Expected<double> qtensor::chooseWarpTile(const LoopNest &nest,
                                               ContractionPlan &plan,
                                               const Chip &chip,
                                               bool isInBlock) {
  // With fewer, threads that take a sum each are no slower.
  constexpr int64_t kLeastTerms = 8;
  constexpr int64_t kWarpsPerMultiprocessor = 16;
  if (plan.span < kLeastTerms)
    return llvm::createStringError(
        "it has too few adjacent terms for the tensor cores");
  // Wider tiles load fewer activations, but must leave work for all warps.
  int64_t warps = isInBlock ? kPlainThreads / qtensor::kWarpSize
                            : kWarpsPerMultiprocessor * chip.numMultiprocessors;
  int64_t columns = nest.sizes[plan.columnLoop].getUpperBound();
  plan.tileRows = kFragmentRows;
  plan.tileColumns = kMostWarpColumns;
  while (plan.tileColumns > kFragmentColumns &&
         (plan.tileColumns >= 2 * columns ||
          countWarpTiles(nest, plan).getUpperBound() < warps))
    plan.tileColumns /= 2;
  if (!isWarpTile(nest, plan))
    return llvm::createStringError("a factor is not in memory as it is used");
  return ContractionPlan::kLastResort;
}

namespace {

class WarpMatmulEmitter {
public:
  WarpMatmulEmitter(KernelRewriter &kernel, const LoopNest &nest,
                    const ContractionPlan &plan);

  /// `thread` counts through the threads of all tiles.
  void emitTile(Value thread);

private:
  Value locateColumn(Value column);
  SmallVector<Words> loadColumns(const OwnTerms &terms, ArrayRef<Value> starts);

  IndexBuilder &b;
  const LoopNest &nest;
  const ContractionPlan &plan;
  int64_t numFragments;
  Size numColumns;
  /// Its lanes divide the columns, and so no vector is partial.
  Tiling tiling;
  TileOperands operands;
  Operand activation, weights;
  Size runLength;
  /// From one term of a run to the next.
  Size activationStride = 1, weightStride = 1;
  /// The terms that are loaded at once or, if those of the weights are not
  /// adjacent, the columns.
  int64_t activationWidth, weightWidth, columnWidth = 1;
};

} // namespace

WarpMatmulEmitter::WarpMatmulEmitter(KernelRewriter &kernel,
                                     const LoopNest &nest,
                                     const ContractionPlan &plan)
    : b(kernel.getBuilder()), nest(nest), plan(plan),
      numFragments(plan.tileColumns / kFragmentColumns),
      numColumns(nest.sizes[plan.columnLoop]),
      activation(kernel.pass(nest.accesses[plan.activation])) {
  tiling.laneLoop = plan.columnLoop;
  tiling.lanes = std::gcd(2 * numFragments, numColumns.getFactor());
  operands =
      passOperands(kernel, nest, tiling, {plan.activation, plan.weights});

  const Access &access = nest.accesses[plan.weights];
  if (access.constant) {
    // Each run is padded, so that all of a thread's terms come in one load.
    ContractionPlan padded = plan;
    padded.unit = weightWidth = kOwnTerms;
    weights = kernel.pass(
        packWeights(nest, padded, {plan.columnLoop, numColumns.getStatic()}));
    for (unsigned loop : plan.tapLoops)
      weights.strides[loop] = *weights.strides[loop].divide(numColumns);
    weights.strides[plan.columnLoop] = padded.getDepth(nest);
    runLength = plan.span;
  } else {
    unsigned loop = plan.runLoops.front();
    weights = kernel.pass(access);
    runLength = nest.sizes[loop];
    activationStride = activation.strides[loop];
    weightStride = weights.strides[loop];
    weightWidth = getLoadWidth(access, weights, loop, runLength);
    if (weights.strides[plan.columnLoop] == 1)
      columnWidth =
          getAlignment(weights.offset, weights.strides, plan.columnLoop,
                       std::gcd(numFragments, tiling.lanes));
  }
  activationWidth = getLoadWidth(nest.accesses[plan.activation], activation,
                                 plan.runLoops, runLength);
}

/// Vectors past the end repeat the last one, and store its results again.
Value WarpMatmulEmitter::locateColumn(Value column) {
  if (numColumns.divide(plan.tileColumns))
    return column;
  Value lanes = b.size(tiling.lanes);
  return b.min(column,
               b.add(b.sub(b.size(numColumns), lanes), b.rem(column, lanes)));
}

/// Returns the thread's terms of each of its columns, whose runs have `starts`.
SmallVector<Words> WarpMatmulEmitter::loadColumns(const OwnTerms &terms,
                                                  ArrayRef<Value> starts) {
  if (columnWidth == 1)
    return llvm::map_to_vector(starts, [&](Value start) {
      return terms.load(weights.memory, start, weightStride, weightWidth);
    });
  Type element = weights.elementType;
  SmallVector<Words> columns;
  for (int64_t first = 0; first < numFragments; first += columnWidth) {
    SmallVector<Value> vectors;
    for (int64_t term : llvm::seq(kOwnTerms))
      vectors.push_back(vector::LoadOp::create(
          b, VectorType::get({columnWidth}, element), weights.memory,
          b.add(starts[first],
                b.mul(terms.locate(term), b.size(weightStride)))));
    for (int64_t column : llvm::seq(columnWidth)) {
      auto own = llvm::map_to_vector(vectors, [&](Value vector) -> Value {
        return vector::ExtractOp::create(b, vector, column);
      });
      columns.push_back(
          toWords(b, vector::FromElementsOp::create(
                         b, VectorType::get({kOwnTerms}, element), own)));
    }
  }
  return columns;
}

void WarpMatmulEmitter::emitTile(Value thread) {
  WarpLane lane(b, thread);
  Value tile = b.div(thread, b.size(qtensor::kWarpSize));
  // Takes the next digit of the tile's number, and returns where it starts.
  auto takeStart = [&](Size count, int64_t perTile) {
    Value tiles = b.size(count.ceilDiv(perTile));
    Value start = b.mul(b.rem(tile, tiles), b.size(perTile));
    tile = b.div(tile, tiles);
    return start;
  };
  Size numRows = nest.getTripCount(plan.rowLoops);
  Value firstColumn = takeStart(numColumns, plan.tileColumns);
  Value firstRow = b.add(takeStart(numRows, plan.tileRows), lane.line);
  Point group(nest.sizes.size());
  delinearize(b, nest, tile, plan.groupLoops, group);

  // Rows past the end repeat the last one.
  SmallVector<Point> rows(numRows.getUpperBound() > kHalfRows ? 2 : 1, group);
  Value lastRow = b.sub(b.size(numRows), b.size(1));
  for (int64_t half : llvm::seq(std::ssize(rows)))
    delinearize(b, nest,
                b.min(b.add(firstRow, b.size(half * kHalfRows)), lastRow),
                plan.rowLoops, rows[half]);
  SmallVector<Point> columns(numFragments, group);
  Value ownColumn = b.add(firstColumn, b.mul(lane.line, b.size(numFragments)));
  for (int64_t index : llvm::seq(numFragments))
    columns[index][plan.columnLoop] = {
        locateColumn(b.add(ownColumn, b.size(index)))};

  auto [left, right] = getFactors(nest, plan);
  WarpProduct product(b, left, right, numFragments);
  auto emitRun = [&](Value tap, ValueRange carried) {
    auto findStarts = [&](const Operand &operand, SmallVector<Point> points) {
      return llvm::map_to_vector(points, [&](Point &point) {
        delinearize(b, nest, tap, plan.tapLoops, point);
        return locate(b, operand, point);
      });
    };
    SmallVector<Value> rowStarts = findStarts(activation, rows),
                       columnStarts = findStarts(weights, columns);
    auto emitStep = [&](Value step, ValueRange partialSums) {
      OwnTerms terms(b, runLength, step, lane);
      auto loaded = llvm::map_to_vector(rowStarts, [&](Value start) {
        return terms.load(activation.memory, start, activationStride,
                          activationWidth);
      });
      return product.add(terms, loaded, loadColumns(terms, columnStarts),
                         partialSums);
    };
    return b.loop(b.size(0), b.size(runLength.ceilDiv(kFragmentDepth)), carried,
                  emitStep);
  };
  SmallVector<Value> partialSums =
      b.loop(b.size(0), b.size(nest.getTripCount(plan.tapLoops)),
             product.getZeros(), emitRun);

  int64_t ownColumns = 2 * numFragments;
  firstColumn = b.add(firstColumn, b.mul(lane.quarter, b.size(ownColumns)));
  for (int64_t first = 0; first < ownColumns; first += tiling.lanes) {
    Value column = locateColumn(b.add(firstColumn, b.size(first)));
    SmallVector<Value> sums;
    for (int64_t half : llvm::seq(std::ssize(rows))) {
      rows[half][plan.columnLoop] = {column};
      sums.push_back(product.finish(partialSums, half, first, tiling.lanes));
    }
    emitEpilogue(b, nest, tiling, operands, rows, sums);
  }
}

Size qtensor::emitWarpTiles(KernelRewriter &kernel, const LoopNest &nest,
                            const ContractionPlan &plan, int64_t threads) {
  WarpMatmulEmitter emitter(kernel, nest, plan);
  Size items = countWarpTiles(nest, plan) * qtensor::kWarpSize;
  forEachItem(kernel, items, threads,
              [&](Value thread) { emitter.emitTile(thread); });
  return items;
}
