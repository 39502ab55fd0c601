//===- TileRows.h - Find the rows of a register tile ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_TILEROWS_H
#define QTENSOR_LIB_CODEGEN_TILES_TILEROWS_H

#include "IndexBuilder.h"
#include "Tiling.h"

namespace mlir::qtensor {

/// The value of a loop's index. The constant part is kept apart, so that it
/// ends up in an instruction's displacement, and costs no register.
struct Index {
  Value variable = {};
  int64_t constant = 0;
};

/// An index for each loop of a nest.
using Point = SmallVector<Index>;

/// Sets the indices of `loops` from their position `flat` in row-major order.
void delinearize(IndexBuilder &builder, const LoopNest &nest, Value flat,
                 ArrayRef<unsigned> loops, Point &point);
Size countRowTiles(const LoopNest &nest, const Tiling &tiling);
/// Returns the rows of a tile, from its number and that of its group.
SmallVector<Point> locateRows(IndexBuilder &builder, const LoopNest &nest,
                              const Tiling &tiling, Value group, Value tile);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_TILEROWS_H
