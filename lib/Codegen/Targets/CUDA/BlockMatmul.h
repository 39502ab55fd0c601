//===- BlockMatmul.h - A matmul with steps by block, on a GPU ---*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_CUDA_BLOCKMATMUL_H
#define QTENSOR_LIB_CODEGEN_TARGETS_CUDA_BLOCKMATMUL_H

#include "../../Tiles/BlockPanels.h"
#include "CUDATarget.h"

namespace mlir::qtensor {

/// Emits such a matmul, which unpacks its weights in registers, and waits for
/// the earlier kernel itself. Returns the grid that it needs.
exec::GridAttr emitBlockMatmul(KernelRewriter &kernel, const LoopNest &nest,
                               BlockLoops loops, const Chip &chip);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_CUDA_BLOCKMATMUL_H
