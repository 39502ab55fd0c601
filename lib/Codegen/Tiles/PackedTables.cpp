//===- PackedTables.cpp - Look rows up in packed weights ------------------===//

#include "PackedTables.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::qtensor;

bool qtensor::areNibbles(const TypedArray &bytes) {
  return llvm::all_of(bytes.getBytes(), [](char code) {
    return static_cast<uint8_t>(code) <= kLargestNibble;
  });
}

Value qtensor::emitNibble(IndexBuilder &b, Value byte, Value isLow) {
  auto emitByte = [&](int64_t number) -> Value {
    return arith::ConstantOp::create(b,
                                     b.getIntegerAttr(byte.getType(), number));
  };
  Value low = arith::AndIOp::create(b, byte, emitByte(kLargestNibble));
  return b.select(isLow, low,
                  arith::ShRUIOp::create(b, byte, emitByte(kNibbleBits)));
}

Value PackedTable::read(IndexBuilder &b, Value memory, Value index) const {
  Value rowLength = b.size(original.size() / numRows);
  Value row = b.div(index, rowLength), block = b.div(row, b.size(lanes));
  // The last block has moved back over its neighbour.
  Value firstRow = b.min(b.mul(block, b.size(lanes)), b.size(numRows - lanes));
  return load(b, memory, block, b.sub(row, firstRow), b.rem(index, rowLength));
}

void PackedTables::record(const LoopNest &nest, const ContractionPlan &plan,
                          const PackedConstant &packed) {
  if (!plan.tapLoops.empty() || plan.runLoops.size() != 1)
    return;
  const Access &weights = nest.accesses[plan.weights];
  unsigned rows = plan.columnLoop, columns = plan.runLoops.front();
  if (weights.strides[columns] != 1 ||
      weights.strides[rows] != nest.sizes[columns] ||
      nest.sizes[rows] * nest.sizes[columns] != weights.constant.size())
    return;
  auto load = [paddedLanes = plan.tileColumns,
               depth = plan.instruction->adjacentTerms,
               blockStride = packed.blockStride](IndexBuilder &b, Value memory,
                                                 Value block, Value lane,
                                                 Value column) -> Value {
    Value step = b.div(column, b.size(depth));
    lane = b.add(b.mul(step, b.size(paddedLanes)), lane);
    Value start = b.mul(block, b.size(blockStride));
    start = b.add(start, b.mul(lane, b.size(depth)));
    return memref::LoadOp::create(b, memory,
                                  b.add(start, b.rem(column, b.size(depth))));
  };
  int64_t numRows = nest.sizes[rows].getStatic();
  record({TypedArray::fromAttr(weights.constant), packed.values.toAttr(),
          numRows, std::min(plan.tileColumns, numRows), load});
}

std::optional<char> qtensor::findShift(ArrayRef<char> from, ArrayRef<char> to) {
  if (from.empty() || to.empty())
    return std::nullopt;
  auto shift = static_cast<char>(to.front() - from.front());
  return llvm::equal(from, to,
                     [&](char before, char after) {
                       return static_cast<char>(before + shift) == after;
                     })
             ? std::optional(shift)
             : std::nullopt;
}

/// Packs a large table of bytes two to one, if each fits in a nibble.
static std::optional<PackedTable> packNibbles(const TypedArray &values) {
  constexpr int64_t kLeastSize = 1 << 16;
  if (!values.getElementType().isInteger(8) || values.size() < kLeastSize ||
      !areNibbles(values))
    return std::nullopt;
  TypedArray packed({(values.size() + 1) / 2}, values.getElementType());
  MutableArrayRef<char> pairs = packed.getMutableBytes();
  for (auto [index, code] : llvm::enumerate(values.getBytes()))
    pairs[index / 2] =
        static_cast<char>(pairs[index / 2] | code << (index % 2 * kNibbleBits));
  auto load = [](IndexBuilder &b, Value memory, Value, Value, Value index) {
    Value pair = memref::LoadOp::create(b, memory, b.div(index, b.size(2)));
    return emitNibble(b, pair, b.isLess(b.rem(index, b.size(2)), b.size(1)));
  };
  return PackedTable{values, packed.toAttr(), /*numRows=*/1, /*lanes=*/1, load};
}

const PackedTable *PackedTables::find(const Access &gather) {
  if (!gather.constant || !gather.computed || gather.computed->stride == 1 ||
      gather.constant.empty())
    return nullptr;
  TypedArray values = TypedArray::fromAttr(gather.constant);
  Type type = values.getElementType();
  for (const PackedTable &table : tables) {
    std::optional<char> shift =
        table.original.getElementType() == type
            ? findShift(table.original.getBytes(), values.getBytes())
            : std::nullopt;
    if (shift == 0)
      return &table;
    if (!shift || !type.isInteger(8))
      continue;
    PackedTable shifted = table;
    shifted.original = values;
    shifted.load = [load = table.load, type,
                    shift = static_cast<int8_t>(*shift)](
                       IndexBuilder &b, Value memory, Value block, Value lane,
                       Value column) -> Value {
      return arith::AddIOp::create(
          b, load(b, memory, block, lane, column),
          arith::ConstantOp::create(b, b.getIntegerAttr(type, shift)));
    };
    return &tables.emplace_back(std::move(shifted));
  }
  std::optional<PackedTable> own = packNibbles(values);
  return own ? &tables.emplace_back(std::move(*own)) : nullptr;
}
