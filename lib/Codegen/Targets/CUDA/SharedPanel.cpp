//===- SharedPanel.cpp - One factor of a matmul, in shared memory ---------===//

#include "SharedPanel.h"

#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"

using namespace mlir;
using namespace mlir::qtensor;

/// The swizzle repeats after this many rows.
constexpr int64_t kSwizzledRows = 8;

SharedPanel::SharedPanel(IndexBuilder &builder, const BlockTile &tile,
                         Value shared, int64_t offset, int64_t rows,
                         Value thread, Source from)
    : b(builder), tile(tile), shared(shared), offset(offset), rows(rows),
      source(std::move(from)),
      ownUnit(b.rem(thread, b.size(getUnitsPerStep()))),
      firstRow(b.div(thread, b.size(getUnitsPerStep()))),
      rowStep(tile.getThreads() / getUnitsPerStep()) {
  for (int64_t row = 0; row < rows; row += rowStep)
    rowOffsets.push_back(source.locateRow(b.add(firstRow, b.size(row))));
}

Value SharedPanel::locate(Value stage, Value split, Value row, Value byte,
                          int64_t extraRows) {
  // Bits 7 and up of the offset flip bits 4 and up, within a row.
  Value plain = b.add(b.mul(row, b.size(tile.slabBytes)), byte);
  Value flips =
      b.createOrFold<arith::AndIOp>(b.div(plain, b.size(kSwizzledRows)),
                                    b.size(tile.slabBytes - kWidestCopy));
  Value address = b.add(b.createOrFold<arith::XOrIOp>(plain, flips),
                        b.mul(split, b.size(rows * tile.slabBytes)));
  address = b.add(address, b.mul(stage, b.size(tile.getStageBytes())));
  return b.add(address, b.size(offset + extraRows * tile.slabBytes));
}

void SharedPanel::emitCopies(Value step, Value stage) {
  Value unit = b.add(b.mul(step, b.size(getUnitsPerStep())), ownUnit);
  // A copy of no bytes fills its unit with zeros.
  Value bytes;
  if (source.numUnits % getUnitsPerStep() != 0) {
    bytes = arith::SelectOp::create(b, b.isLess(unit, b.size(source.numUnits)),
                                    b.size(source.unitBytes), b.size(0));
    unit = b.min(unit, b.size(source.numUnits - 1));
  }
  Value unitOffset = source.locateUnit(unit);
  Value byte = b.mul(ownUnit, b.size(source.unitBytes)),
        slab = b.size(tile.slabBytes);
  bool bypassesL1 = source.unitBytes == kWidestCopy && !source.isReread;
  for (auto [index, rowOffset] : llvm::enumerate(rowOffsets)) {
    int64_t below = static_cast<int64_t>(index) * rowStep;
    auto copy = [&] {
      Value row = b.add(firstRow, b.size(below % kSwizzledRows));
      Value to = locate(stage, b.div(byte, slab), row, b.rem(byte, slab),
                        below - below % kSwizzledRows);
      nvgpu::DeviceAsyncCopyOp::create(
          b, b.getType<nvgpu::DeviceAsyncTokenType>(), shared, to,
          source.memory, b.add(rowOffset, unitOffset),
          b.getIndexAttr(source.unitBytes), bytes,
          bypassesL1 ? b.getUnitAttr() : nullptr);
    };
    if (below + rowStep <= rows)
      copy();
    else
      b.when(b.isLess(firstRow, b.size(rows - below)), copy);
  }
}
