//===- Overlap.cpp - How far an output may overwrite an input -------------===//

#include "Overlap.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// The bytes that an access touches in the first round of the outermost loop.
struct ByteWindow {
  ByteWindow(const LoopNest &nest, const Access &access) {
    int64_t width = getByteWidth(access.storageType);
    begin = access.getStaticOffset() * width;
    end = begin + width;
    stride = access.strides.front().getStatic() * width;
    for (auto [size, own] :
         llvm::drop_begin(llvm::zip_equal(nest.sizes, access.strides))) {
      int64_t reach = (size.getStatic() - 1) * own.getStatic() * width;
      (reach < 0 ? begin : end) += reach;
    }
  }

  int64_t begin, end;
  /// How far those move in each round.
  int64_t stride;
};
} // namespace

/// Returns how far `leader` must be shifted up, so that it begins above the end
/// of `follower` whenever that is less than `extent` rounds further on.
static int64_t getLeastLead(ByteWindow leader, ByteWindow follower,
                            int64_t rounds, int64_t extent) {
  return follower.end + (extent - 1) * follower.stride - leader.begin +
         std::max<int64_t>(0, (rounds - extent) *
                                  (follower.stride - leader.stride));
}

std::optional<Overlap> Overlap::find(const LoopNest &nest,
                                     const MicroTile &tile, Value input) {
  if (nest.numParallelLoops == 0 || llvm::is_contained(nest.sizes, Size(0)))
    return std::nullopt;
  int64_t rounds = nest.sizes.front().getStatic();
  int64_t extent = tile.extents.front();
  ByteWindow written(nest, nest.getOutput());
  Overlap overlap{0, 0};
  for (const Access &access : llvm::drop_begin(nest.accesses)) {
    if (access.buffer != input)
      continue;
    ByteWindow read(nest, access);
    if (access.computed || read.stride < 0 || written.stride < 0)
      return std::nullopt;
    overlap.inputLead = std::max(overlap.inputLead,
                                 getLeastLead(read, written, rounds, extent));
    overlap.outputLead = std::max(overlap.outputLead,
                                  getLeastLead(written, read, rounds, extent));
  }
  return overlap;
}
