//===- RowPrefetch.cpp - Fetch the next block of rows ---------------------===//

#include "RowPrefetch.h"

#include "TileLoops.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// Rows of `length` adjacent elements, which start `stride` apart.
struct SparseRows {
  int64_t length;
  Size stride;
};
} // namespace

static std::optional<SparseRows>
matchSparseRows(const LoopNest &nest, const Access &access, Size numRows) {
  constexpr int64_t kMostBytes = 512;
  SmallVector<unsigned> loops = llvm::filter_to_vector<12>(
      llvm::seq<unsigned>(nest.sizes.size()),
      [&](unsigned loop) { return access.dependsOn(loop); });
  if (!isa_and_present<BlockArgument>(access.buffer) || access.constant ||
      access.isGathered || loops.size() != 2 ||
      nest.sizes[loops[0]] != numRows || access.strides[loops[1]] != 1 ||
      !nest.sizes[loops[1]].isStatic())
    return std::nullopt;
  SparseRows rows{nest.sizes[loops[1]].getStatic(), access.strides[loops[0]]};
  if (rows.length * getByteWidth(access.storageType) > kMostBytes ||
      rows.stride.getUpperBound() <= rows.length)
    return std::nullopt;
  return rows;
}

void qtensor::prefetchNextRows(KernelRewriter &kernel) {
  IndexBuilder &b = kernel.getBuilder();
  Size numRows = kernel.getBlockRows();
  DenseSet<Value> fetched;
  for (const LoopNest &nest : kernel.getNests()) {
    for (const Access &access : nest.accesses) {
      std::optional<SparseRows> rows = matchSparseRows(nest, access, numRows);
      if (!rows || !fetched.insert(access.buffer).second)
        continue;
      Value memory = kernel.pass(access).memory, first = b.size(0);
      for (Size term : access.offset)
        first = b.add(first, b.size(term));
      int64_t line = kLineBytes / getByteWidth(access.storageType);
      b.loop(b.size(numRows), b.size(numRows * 2), [&](Value row) {
        Value start = b.add(first, b.mul(row, b.size(rows->stride)));
        for (int64_t column = 0; column < rows->length; column += line)
          emitPrefetch(b, memory, b.add(start, b.size(column)));
      });
    }
  }
}
