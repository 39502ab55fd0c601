//===- Stream.h - An operand of static sizes, in memory ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_MICRO_STREAM_H
#define QTENSOR_LIB_CODEGEN_TARGETS_MICRO_STREAM_H

#include "../../Tiles/IndexBuilder.h"
#include "../../Tiles/TileMemory.h"

namespace mlir::qtensor {

/// A place in a stream. Neighbours share their `base`, so that one register and
/// the offsets of instructions reach them all.
struct Cursor {
  Value base;
  int64_t offset;
};
using Cursors = SmallVector<Cursor>;

/// These move each cursor by `count` times its stride.
Cursors moveBy(Cursors cursors, ArrayRef<int64_t> strides, int64_t count);
Cursors moveBy(IndexBuilder &builder, Cursors cursors,
               ArrayRef<int64_t> strides, Value count);

/// The elements that make one value, which is a scalar if there is one.
struct Lanes {
  int64_t count = 1;
  int64_t stride = 0;

  Type getType(Type element) const {
    return count == 1 ? element : VectorType::get({count}, element);
  }
  Value broadcast(IndexBuilder &builder, Value scalar) const;
};

struct Stream {
  explicit Stream(const Operand &operand);

  Value load(IndexBuilder &builder, Cursor cursor, Lanes lanes) const;
  /// Each lane is its own of `positions`, times `stride`, further on.
  Value gather(IndexBuilder &builder, Cursor cursor, Lanes lanes,
               Value positions, int64_t stride) const;
  void store(IndexBuilder &builder, Cursor cursor, Lanes lanes,
             Value value) const;

  /// As in an `Operand`. One that is not packed has a `blockStride` of 0.
  Value memory;
  Type elementType;
  int64_t offset = 0;
  SmallVector<int64_t> strides;
  int64_t blockStride;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_MICRO_STREAM_H
