//===- Threads.cpp - One register tile for each GPU thread ----------------===//

#include "Threads.h"

#include "../Contraction.h"
#include "../Packing.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

Value qtensor::emitThreadIndex(IndexBuilder &b, int64_t threads) {
  return gpu::ThreadIdOp::create(b, b.getIndexType(), gpu::Dimension::x,
                                 b.getIndexAttr(threads));
}

Value qtensor::emitBlockIndex(IndexBuilder &b) {
  return gpu::BlockIdOp::create(b, gpu::Dimension::x);
}

void qtensor::emitWaitForEarlierKernel(IndexBuilder &b, const Target &target) {
  if (!target.overlapsLaunches)
    return;
  NVVM::GriddepcontrolWaitOp::create(b);
  NVVM::GriddepcontrolLaunchDependentsOp::create(b);
}

TileOperands qtensor::passOperands(KernelRewriter &kernel, const LoopNest &nest,
                                   const Tiling &tiling,
                                   ArrayRef<unsigned> skipped) {
  // All lanes of the nest are packed as one block.
  Tiling whole;
  whole.laneLoop = tiling.laneLoop;
  whole.lanes = tiling.laneLoop ? nest.sizes[*tiling.laneLoop].getStatic() : 1;
  TileOperands operands;
  for (auto [index, access] : llvm::enumerate(nest.accesses)) {
    Operand &operand = operands.accesses.emplace_back();
    if (llvm::is_contained(skipped, index))
      continue;
    if (access.constant && !access.isGathered) {
      PackedConstant packed = packConstant(nest, whole, index).constant;
      operand = {kernel.pass(packed.value), access.elementType, /*offset=*/{},
                 packed.strides};
    } else {
      operand = kernel.pass(access);
    }
    int64_t most =
        std::gcd(tiling.lanes, kWidestCopy / getByteWidth(access.storageType));
    if (access.computed)
      most = std::gcd(most, access.computed->stride.getFactor());
    operand.alignedLanes = tiling.laneLoop
                               ? getAlignment(operand.offset, operand.strides,
                                              *tiling.laneLoop, most)
                               : 1;
  }
  return operands;
}

/// Lanes run along the output's innermost loop, and threads go on along it, so
/// that a warp's accesses coalesce. Tiles grow only while they fill the GPU.
static Tiling chooseThreadTile(const LoopNest &nest, const Target &target) {
  constexpr int64_t kThreadsPerMultiprocessor = 512, kMaxUnrolledSteps = 49;
  constexpr int64_t kMaxRows = 4, kFewLanes = 4, kMaxReducedLanes = 8;
  int64_t spare = nest.getTripCount(nest.getParallelLoops()).getUpperBound() /
                  (kThreadsPerMultiprocessor * target.numMultiprocessors);
  Size steps = nest.getTripCount(nest.getReductionLoops());
  Tiling tiling;
  tiling.rowLoops = llvm::to_vector(nest.getParallelLoops());
  tiling.unrollsReduction =
      steps.isStatic() && steps.getStatic() <= kMaxUnrolledSteps;
  if (tiling.rowLoops.empty() || !nest.sizes[tiling.rowLoops.back()].isStatic())
    return tiling;

  tiling.laneLoop = tiling.rowLoops.pop_back_val();
  int64_t length = nest.sizes[*tiling.laneLoop].getStatic();
  int64_t most = kWidestCopy / getByteWidth(nest.getOutput().storageType);
  most = std::min(most, steps == 1 ? most : kMaxReducedLanes);
  most = std::min(
      most, std::max<int64_t>(llvm::bit_floor<uint64_t>(spare), kFewLanes));
  tiling.lanes = length <= kFewLanes ? length : std::gcd(length, most);
  tiling.numBlocks = length / tiling.lanes;

  // The rows of a tile share their weights and, in a window, their neighbours.
  if (steps != 1 && !tiling.rowLoops.empty() &&
      nest.sizes[tiling.rowLoops.back()].isStatic())
    tiling.rows = std::clamp<int64_t>(
        spare / tiling.lanes, 1,
        std::min(kMaxRows, nest.sizes[tiling.rowLoops.back()].getStatic()));
  tiling.unrollsReduction &=
      steps.getFactor() * tiling.rows <= kMaxUnrolledSteps;
  return tiling;
}

Size qtensor::emitThreadTiles(KernelRewriter &kernel, const LoopNest &nest,
                              int64_t threads, const Target &target) {
  IndexBuilder &b = kernel.getBuilder();
  Tiling tiling = chooseThreadTile(nest, target);
  TileOperands operands = passOperands(kernel, nest, tiling);
  Value blocks = b.size(tiling.numBlocks);
  Value first = b.add(b.mul(emitBlockIndex(b), b.size(threads)),
                      emitThreadIndex(b, threads));
  Value all =
      b.mul(gpu::GridDimOp::create(b, gpu::Dimension::x), b.size(threads));
  b.loopBy(first, b.mul(countRowTiles(b, nest, tiling), blocks), all,
           [&](Value item) {
             SmallVector<Point> rows =
                 locateRows(b, nest, tiling, b.size(0), b.div(item, blocks));
             emitTile(b, nest, tiling, operands, rows, b.rem(item, blocks));
           });

  Size tiles = nest.getTripCount(tiling.rowLoops) * tiling.numBlocks;
  if (tiling.rows == 1)
    return tiles;
  int64_t last = nest.sizes[tiling.rowLoops.back()].getStatic();
  return *tiles.divide(last) * llvm::divideCeilSigned(last, tiling.rows);
}
