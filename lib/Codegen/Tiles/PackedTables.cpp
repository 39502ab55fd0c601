//===- PackedTables.cpp - Look rows up in packed weights ------------------===//

#include "PackedTables.h"

using namespace mlir;
using namespace mlir::qtensor;

Value PackedTable::locate(IndexBuilder &b, Value index) const {
  Value row = b.div(index, b.size(rowLength));
  Value column = b.rem(index, b.size(rowLength));
  Value block = b.div(row, b.size(lanes));
  // The last block has moved back over its neighbour.
  Value firstRow = b.min(b.mul(block, b.size(lanes)), b.size(numRows - lanes));
  Value step = b.div(column, b.size(depth));
  Value lane = b.add(b.mul(step, b.size(paddedLanes)), b.sub(row, firstRow));
  Value start = b.mul(block, b.size(blockStride));
  start = b.add(start, b.mul(lane, b.size(depth)));
  return b.add(start, b.rem(column, b.size(depth)));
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
  int64_t numRows = nest.sizes[rows].getStatic();
  tables.push_back(
      {TypedArray::fromAttr(weights.constant), packed.values.toAttr(), numRows,
       nest.sizes[columns].getStatic(), std::min(plan.tileColumns, numRows),
       plan.tileColumns, plan.instruction->adjacentTerms, packed.blockStride});
}

const PackedTable *PackedTables::find(const Access &gather) const {
  if (!gather.constant || !gather.computed || gather.computed->stride == 1)
    return nullptr;
  TypedArray values = TypedArray::fromAttr(gather.constant);
  auto found = llvm::find_if(tables, [&](const PackedTable &table) {
    return table.original.getElementType() == values.getElementType() &&
           table.original.getBytes() == values.getBytes();
  });
  return found == tables.end() ? nullptr : &*found;
}
