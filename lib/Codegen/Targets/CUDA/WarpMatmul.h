//===- WarpMatmul.h - Matmuls that need no shared memory --------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_CUDA_WARPMATMUL_H
#define QTENSOR_LIB_CODEGEN_TARGETS_CUDA_WARPMATMUL_H

#include "WarpProduct.h"

namespace mlir::qtensor {

/// Gives a tile to a plan whose instruction splits its factors. Returns that it
/// is a last resort, or why the plan cannot run.
llvm::Expected<double> chooseWarpTile(const LoopNest &nest,
                                      ContractionPlan &plan, const Chip &chip,
                                      bool isInBlock);
/// Whether `emitWarpTiles` can follow such a plan.
bool isWarpTile(const LoopNest &nest, const ContractionPlan &plan);

/// Like `emitThreadTiles`, but each warp takes a tile of `plan` at a time.
Size emitWarpTiles(KernelRewriter &kernel, const LoopNest &nest,
                   const ContractionPlan &plan, int64_t threads);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_CUDA_WARPMATMUL_H
