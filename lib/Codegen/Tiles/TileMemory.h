//===- TileMemory.h - The loads and stores of a tile ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_TILEMEMORY_H
#define QTENSOR_LIB_CODEGEN_TILES_TILEMEMORY_H

#include "PackedTables.h"
#include "TileRows.h"

namespace mlir::qtensor {

class TileMemory;

/// The memory that an access goes to, once constants have been packed.
struct Operand {
  /// A flat memref of the storage type, or null for a counter.
  Value memory;
  Type elementType;
  SmallVector<Size> offset;
  SmallVector<Size> strides;
  /// For a packed constant, whose lanes are counted from the start of a block.
  std::optional<int64_t> blockStride = {};
  /// If vectors must be aligned to their size, the most lanes that can be.
  std::optional<int64_t> alignedLanes = {};
  /// If `memory` is the packed form of what the addresses refer to, its layout.
  const PackedTable *table = nullptr;
  /// If this is not 0, each load has the elements so far ahead fetched.
  int64_t prefetchDistance = 0;
  /// Loads a row's vector, if elements are stored in fewer bits than they have.
  std::function<Value(TileMemory &, size_t row)> unpack = {};
};

/// One vector for each row.
using RowVectors = SmallVector<Value>;

/// Returns a vector of `lanes` flags, of which the first `count` are set.
Value emitLaneMask(IndexBuilder &builder, int64_t lanes, Value count);

/// The values are `memref.prefetch`'s hints of locality.
enum class Cache : uint8_t { Second = 2, First = 3 };

/// Has the line at `address` brought to `cache`. That may lie past the end of
/// `memory`, since nothing is read.
void emitPrefetch(IndexBuilder &builder, Value memory, Value address,
                  Cache cache = Cache::Second);

/// Moves the vectors of a tile's rows to and from memory.
class TileMemory {
public:
  /// Without a `block`, `rows` give the first lane too. With `activeLanes`,
  /// which is at least 1, any others load what the first does, and store
  /// nothing.
  TileMemory(IndexBuilder &builder, const LoopNest &nest, const Tiling &tiling,
             ArrayRef<Point> rows, Value block, Value activeLanes);

  size_t getNumRows() const { return points.size(); }
  /// Returns the position of all rows along a reduction loop.
  Index getIndex(unsigned loop) const { return points.front()[loop]; }
  /// Moves all rows through reduction `loops`, of which the last `numUnrolled`
  /// are unrolled, and carries `sums` through `body`.
  RowVectors emitLoops(ArrayRef<unsigned> loops, const RowVectors &sums,
                       function_ref<RowVectors(const RowVectors &)> body,
                       size_t numUnrolled = 0);

  VectorType getVectorType(Type element) const {
    return VectorType::get({tiling.lanes}, element);
  }
  Value splat(Value scalar);

  /// Returns the address of a row's first lane, plus `extra * extraStride`.
  Value getAddress(const Operand &operand, size_t row, Index extra = {},
                   Size extraStride = 1);
  /// `offsets` are added to the addresses: one for all lanes, or one for each.
  Value load(const Operand &operand, size_t row, ArrayRef<Value> offsets = {});
  /// Stores one vector for each row.
  void store(ArrayRef<Value> vectors, const Operand &operand);

private:
  void setIndex(unsigned loop, Index index);
  void storeRow(Value vector, const Operand &operand, size_t row);
  Size getLaneStride(const Operand &operand) const {
    return tiling.laneLoop ? operand.strides[*tiling.laneLoop] : 0;
  }
  Value locateLane(const Operand &operand, size_t row, int64_t lane);
  Value count(const Operand &counter, size_t row);

  IndexBuilder &b;
  const LoopNest &nest;
  const Tiling &tiling;
  SmallVector<Point> points;
  Value block;
  Value activeLanes;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_TILEMEMORY_H
