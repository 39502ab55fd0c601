//===- Stream.cpp - An operand of static sizes, in memory -----------------===//

#include "Stream.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

Cursors qtensor::moveBy(Cursors cursors, ArrayRef<int64_t> strides,
                        int64_t count) {
  for (auto [cursor, stride] : llvm::zip_equal(cursors, strides))
    cursor.offset += count * stride;
  return cursors;
}

Cursors qtensor::moveBy(IndexBuilder &builder, Cursors cursors,
                        ArrayRef<int64_t> strides, Value count) {
  for (auto [cursor, stride] : llvm::zip_equal(cursors, strides))
    if (stride != 0)
      cursor.base =
          builder.add(cursor.base, builder.mul(count, builder.size(stride)));
  return cursors;
}

Value Lanes::broadcast(IndexBuilder &builder, Value scalar) const {
  return count == 1 ? scalar
                    : builder.createOrFold<vector::BroadcastOp>(
                          getType(scalar.getType()), scalar);
}

Stream::Stream(const Operand &operand)
    : memory(operand.memory), elementType(operand.elementType),
      strides(
          llvm::map_to_vector(operand.strides, std::mem_fn(&Size::getStatic))),
      blockStride(operand.blockStride.value_or(0)) {
  for (Size term : operand.offset)
    offset += term.getStatic();
}

static Value emitLaneAddress(IndexBuilder &b, Cursor cursor, Lanes lanes,
                             int64_t lane) {
  return b.add(cursor.base, b.size(cursor.offset + lane * lanes.stride));
}

static Value emitLane(IndexBuilder &b, Value value, int64_t lane) {
  return isa<VectorType>(value.getType())
             ? vector::ExtractOp::create(b, value, lane)
             : value;
}

/// Reads the lanes one by one. A counter reads its own address.
static Value readEachLane(IndexBuilder &b, const Stream &stream, Lanes lanes,
                          function_ref<Value(int64_t lane)> getAddress) {
  SmallVector<Value> elements;
  for (int64_t lane : llvm::seq(lanes.count)) {
    Value address = getAddress(lane);
    if (stream.memory)
      elements.push_back(memref::LoadOp::create(b, stream.memory, address));
    else
      elements.push_back(
          arith::IndexCastOp::create(b, stream.elementType, address));
  }
  return lanes.count == 1 ? elements.front()
                          : vector::FromElementsOp::create(
                                b, lanes.getType(stream.elementType), elements);
}

Value Stream::load(IndexBuilder &builder, Cursor cursor, Lanes lanes) const {
  auto getAddress = [&](int64_t lane) {
    return emitLaneAddress(builder, cursor, lanes, lane);
  };
  if (lanes.count == 1 || lanes.stride == 0)
    return lanes.broadcast(builder,
                           readEachLane(builder, *this, Lanes(), getAddress));
  if (lanes.stride != 1 || !memory)
    return readEachLane(builder, *this, lanes, getAddress);
  return vector::LoadOp::create(builder,
                                VectorType::get({lanes.count}, elementType),
                                memory, getAddress(0));
}

Value Stream::gather(IndexBuilder &builder, Cursor cursor, Lanes lanes,
                     Value positions, int64_t stride) const {
  return readEachLane(builder, *this, lanes, [&](int64_t lane) {
    Value position = arith::IndexCastOp::create(
        builder, builder.getIndexType(), emitLane(builder, positions, lane));
    Value first = emitLaneAddress(builder, cursor, lanes, lane);
    return builder.add(first, builder.mul(position, builder.size(stride)));
  });
}

void Stream::store(IndexBuilder &builder, Cursor cursor, Lanes lanes,
                   Value value) const {
  if (lanes.count != 1 && lanes.stride == 1) {
    vector::StoreOp::create(builder, value, memory,
                            emitLaneAddress(builder, cursor, lanes, 0));
    return;
  }
  for (int64_t lane : llvm::seq(lanes.count)) {
    Value element = emitLane(builder, value, lane);
    memref::StoreOp::create(builder, element, memory,
                            emitLaneAddress(builder, cursor, lanes, lane));
  }
}
