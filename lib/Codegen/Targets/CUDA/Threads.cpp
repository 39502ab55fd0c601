//===- Threads.cpp - One register tile for each GPU thread ----------------===//

#include "Threads.h"

#include "../../Tiles/RowReduction.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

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

Value qtensor::getSharedMemory(IndexBuilder &b, func::FuncOp kernel,
                               int64_t bytes) {
  constexpr llvm::StringLiteral kName = "shared_memory";
  // The widest swizzle repeats after this many bytes.
  constexpr int64_t kAlignment = 1024;
  auto getType = [&](int64_t size) {
    return MemRefType::get({size}, b.getI8Type(), AffineMap(),
                           b.getI64IntegerAttr(NVVM::kSharedMemorySpace));
  };
  Block *module = kernel->getBlock();
  if (!isa<memref::GlobalOp>(module->front())) {
    auto front = OpBuilder::atBlockBegin(module);
    memref::GlobalOp::create(front, b.getLoc(), kName,
                             /*sym_visibility=*/nullptr, getType(0),
                             /*initial_value=*/nullptr, /*constant=*/false,
                             b.getI64IntegerAttr(kAlignment));
  }
  return memref::ReinterpretCastOp::create(
      b, getType(bytes), memref::GetGlobalOp::create(b, getType(0), kName),
      /*offset=*/0, ArrayRef<int64_t>{bytes}, ArrayRef<int64_t>{1});
}

void qtensor::emitWaitForEarlierKernel(IndexBuilder &b, const Chip &chip) {
  if (!chip.overlapsLaunches)
    return;
  NVVM::GriddepcontrolWaitOp::create(b);
  NVVM::GriddepcontrolLaunchDependentsOp::create(b);
}

TileOperands qtensor::passOperands(KernelRewriter &kernel, const LoopNest &nest,
                                   const Tiling &tiling,
                                   ArrayRef<unsigned> skipped) {
  // All lanes of the nest are packed as one block.
  Blocking whole{tiling.laneLoop,
                 tiling.laneLoop ? nest.sizes[*tiling.laneLoop].getUpperBound()
                                 : 1};
  TileOperands operands;
  for (auto [index, access] : llvm::enumerate(nest.accesses)) {
    Operand &operand = operands.accesses.emplace_back();
    if (llvm::is_contained(skipped, index))
      continue;
    if (std::optional<Operand> table = kernel.passPackedTable(access)) {
      operand = std::move(*table);
    } else if (access.constant && !access.isGathered) {
      operand = kernel.pass(packConstant(nest, access, whole));
      operand.blockStride = std::nullopt;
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

Value qtensor::locate(IndexBuilder &b, const Operand &operand,
                      const Point &point) {
  Value address = b.size(0);
  for (auto [index, stride] : llvm::zip_equal(point, operand.strides))
    if (index.variable)
      address = b.add(address, b.mul(index.variable, b.size(stride)));
  for (Size term : operand.offset)
    address = b.add(address, b.size(term));
  return address;
}

void qtensor::forEachItem(KernelRewriter &kernel, Size count, int64_t threads,
                          function_ref<void(Value)> body) {
  IndexBuilder &b = kernel.getBuilder();
  Value first = emitThreadIndex(b, threads), all = b.size(threads);
  if (!kernel.worksByRows()) {
    first = b.add(b.mul(emitBlockIndex(b), all), first);
    all = b.mul(gpu::GridDimOp::create(b, gpu::Dimension::x), all);
  }
  b.loopBy(first, b.size(count), all, body);
}

/// Lanes run along the output's innermost loop, and threads go on along it, so
/// that a warp's accesses coalesce. Tiles grow only while `threads` have work.
static Tiling chooseThreadTile(const LoopNest &nest, int64_t threads) {
  constexpr int64_t kMaxUnrolledSteps = 49;
  constexpr int64_t kMaxRows = 4, kFewLanes = 4, kMaxReducedLanes = 8;
  int64_t spare =
      nest.getTripCount(nest.getParallelLoops()).getUpperBound() / threads;
  Size steps = nest.getTripCount(nest.getReductionLoops());
  Tiling tiling;
  tiling.rowLoops = llvm::to_vector(nest.getParallelLoops());
  tiling.unrollsReduction =
      steps.isStatic() && steps.getStatic() <= kMaxUnrolledSteps;
  if (tiling.rowLoops.empty() || isRowReduction(nest))
    return tiling;

  tiling.laneLoop = tiling.rowLoops.pop_back_val();
  Size length = nest.sizes[*tiling.laneLoop];
  int64_t most = kWidestCopy / getByteWidth(nest.getOutput().storageType);
  most = std::min(most, steps == 1 ? most : kMaxReducedLanes);
  most = std::min(
      most, std::max<int64_t>(llvm::bit_floor<uint64_t>(spare), kFewLanes));
  tiling.lanes = length.getFactor() <= kFewLanes
                     ? length.getFactor()
                     : std::gcd(length.getFactor(), most);
  tiling.numBlocks = *length.divide(tiling.lanes);

  // The rows of a tile share their weights and, in a window, their neighbours.
  if (steps != 1 && !tiling.rowLoops.empty()) {
    Size last = nest.sizes[tiling.rowLoops.back()];
    tiling.rows = std::clamp<int64_t>(spare / tiling.lanes, 1,
                                      std::min(kMaxRows, last.getUpperBound()));
    tiling.rowsWrap = !last.isStatic();
  }
  tiling.unrollsReduction &=
      steps.getFactor() * tiling.rows <= kMaxUnrolledSteps;
  return tiling;
}

/// Returns the `own` of the thread in this warp whose number differs in `bit`.
static Value exchange(IndexBuilder &b, Value own, int64_t bit) {
  bool isNarrow = own.getType().getIntOrFloatBitWidth() < 32;
  Value word = isNarrow ? arith::ExtUIOp::create(b, b.getI32Type(), own) : own;
  word = gpu::ShuffleOp::create(b, word, static_cast<int32_t>(bit),
                                qtensor::kWarpSize, gpu::ShuffleMode::XOR)
             .getShuffleResult();
  return isNarrow ? arith::TruncIOp::create(b, own.getType(), word) : word;
}

Size qtensor::emitThreadTiles(KernelRewriter &kernel, const LoopNest &nest,
                              int64_t threads, const Chip &chip) {
  constexpr int64_t kThreadsPerMultiprocessor = 512;
  IndexBuilder &b = kernel.getBuilder();
  bool isInBlock = kernel.worksByRows();
  Tiling tiling = chooseThreadTile(
      nest, isInBlock ? threads
                      : kThreadsPerMultiprocessor * chip.numMultiprocessors);
  TileOperands operands = passOperands(kernel, nest, tiling);
  // A row that is reduced takes a warp.
  Size threadsPerRow =
      isRowReduction(nest) ? qtensor::kWarpSize : tiling.numBlocks;
  Size items = countRowTiles(nest, tiling) * threadsPerRow;
  Value width = b.size(threadsPerRow);
  forEachItem(kernel, items, threads, [&](Value item) {
    SmallVector<Point> rows =
        locateRows(b, nest, tiling, b.size(0), b.div(item, width));
    if (!isRowReduction(nest))
      return emitTile(b, nest, tiling, operands, rows, b.rem(item, width));
    emitRowByThreads(
        b, nest, operands, rows.front(), b.rem(item, width),
        [&](Value own, int64_t bit) { return exchange(b, own, bit); });
  });
  return items;
}
