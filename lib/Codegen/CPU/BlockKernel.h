//===- BlockKernel.h - A matmul with steps by block -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_BLOCKKERNEL_H
#define QTENSOR_LIB_CODEGEN_CPU_BLOCKKERNEL_H

#include "BlockPanels.h"

namespace mlir::qtensor {

/// Returns the loops of `nest`, if it sums blocks of constant bytes that can be
/// packed.
std::optional<BlockLoops> findBlockLoops(const LoopNest &nest);

/// Emits such a nest, which unpacks its weights in registers. Where the
/// activations are signed bytes, the sum of each block is made of dots.
void emitBlockKernel(const NestSite &site, BlockLoops loops,
                     const CPUTarget &target);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_BLOCKKERNEL_H
