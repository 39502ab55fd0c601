//===- Threads.h - The code that each GPU thread runs -----------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_CUDA_THREADS_H
#define QTENSOR_LIB_CODEGEN_TARGETS_CUDA_THREADS_H

#include "../../Tiles/KernelRewriter.h"
#include "BlockTile.h"

namespace mlir::qtensor {

/// Returns the index of the thread in its block, and that of the block.
Value emitThreadIndex(IndexBuilder &builder, int64_t threads);
Value emitBlockIndex(IndexBuilder &builder);

/// Returns the block's dynamic shared memory, which is one array for all
/// kernels.
Value getSharedMemory(IndexBuilder &builder, func::FuncOp kernel,
                      int64_t bytes);

/// Waits for the kernel in front, and lets the next one start. Until then a
/// kernel may read nothing but constants.
void emitWaitForEarlierKernel(IndexBuilder &builder, const Chip &chip);

/// Passes the buffers of a nest, but for those of `skipped` accesses. Constants
/// are laid out so that the lanes of neighbouring threads are adjacent.
TileOperands passOperands(KernelRewriter &kernel, const LoopNest &nest,
                          const Tiling &tiling,
                          ArrayRef<unsigned> skipped = {});

/// Returns the address of `operand` at a point that has no constant parts.
Value locate(IndexBuilder &builder, const Operand &operand, const Point &point);

/// The threads of a block, unless it runs a matmul through shared memory.
constexpr int64_t kPlainThreads = 128;

/// Emits a loop that shares `count` items among the threads of the grid, or of
/// one block if the kernel works by rows. A block has `threads`.
void forEachItem(KernelRewriter &kernel, Size count, int64_t threads,
                 function_ref<void(Value item)> body);

/// Emits a loop over the register tiles of `nest`, for any grid whose blocks
/// have `threads`, or for one block if the kernel works by rows. Returns the
/// number of threads that it has work for.
Size emitThreadTiles(KernelRewriter &kernel, const LoopNest &nest,
                     int64_t threads, const Chip &chip);

/// Emits a matmul, which waits for the earlier kernel itself, and returns the
/// grid that it needs.
exec::GridAttr emitMatmul(KernelRewriter &kernel, const LoopNest &nest,
                          const ContractionPlan &plan, const Chip &chip);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_CUDA_THREADS_H
