//===- TileRows.cpp - Find the rows of a register tile --------------------===//

#include "TileRows.h"

using namespace mlir;
using namespace mlir::qtensor;

Size qtensor::countRowTiles(const LoopNest &nest, const Tiling &tiling) {
  if (tiling.rowsWrap || tiling.rowLoops.empty())
    return nest.getTripCount(tiling.rowLoops).ceilDiv(tiling.rows);
  return nest.getTripCount(ArrayRef(tiling.rowLoops).drop_back()) *
         nest.sizes[tiling.rowLoops.back()].ceilDiv(tiling.rows);
}

void qtensor::delinearize(IndexBuilder &b, const LoopNest &nest, Value flat,
                          ArrayRef<unsigned> loops, Point &point) {
  for (unsigned loop : llvm::reverse(loops)) {
    Value size = b.size(nest.sizes[loop]);
    point[loop] = {loop == loops.front() ? flat : b.rem(flat, size)};
    flat = b.div(flat, size);
  }
}

/// Adds `carry`, which is 0 or 1, to the position that `point` has in `loops`.
static void advance(IndexBuilder &b, const LoopNest &nest, Value carry,
                    ArrayRef<unsigned> loops, Point &point) {
  for (unsigned loop : llvm::reverse(loops)) {
    Value next = b.add(point[loop].variable, carry);
    Value fits = b.isLess(next, b.size(nest.sizes[loop]));
    point[loop] = {loop == loops.front() ? next
                                         : b.select(fits, next, b.size(0))};
    carry = b.select(fits, b.size(0), b.size(1));
  }
}

SmallVector<Point> qtensor::locateRows(IndexBuilder &b, const LoopNest &nest,
                                       const Tiling &tiling, Value group,
                                       Value tile) {
  Point shared(nest.sizes.size());
  delinearize(b, nest, group, tiling.groupLoops, shared);
  ArrayRef<unsigned> loops = tiling.rowLoops;
  if (loops.empty())
    return {shared};

  Value rowCount = b.size(tiling.rows);
  SmallVector<Point> rows(tiling.rows, shared);
  if (tiling.rowsWrap) {
    // Rows past the end repeat the last one.
    Value last = b.sub(b.size(nest.getTripCount(loops)), b.size(1));
    for (auto [index, row] : llvm::enumerate(rows)) {
      Value flat =
          b.add(b.mul(tile, rowCount), b.size(static_cast<int64_t>(index)));
      // Dividing by a run-time size is slow.
      if (index == 0 || nest.getTripCount(loops.drop_front()).isStatic()) {
        delinearize(b, nest, b.min(flat, last), loops, row);
      } else {
        row = rows[index - 1];
        advance(b, nest, b.select(b.isLess(last, flat), b.size(0), b.size(1)),
                loops, row);
      }
    }
    return rows;
  }

  Value length = b.size(nest.sizes[loops.back()]);
  Value tilesAlong = b.size(nest.sizes[loops.back()].ceilDiv(tiling.rows));
  Value start =
      b.min(b.mul(b.rem(tile, tilesAlong), rowCount), b.sub(length, rowCount));
  delinearize(b, nest, b.div(tile, tilesAlong), loops.drop_back(), shared);
  for (auto [index, row] : llvm::enumerate(rows)) {
    row = shared;
    row[loops.back()] = {start, static_cast<int64_t>(index)};
  }
  return rows;
}
