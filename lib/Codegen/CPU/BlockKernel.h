//===- BlockKernel.h - A matmul with steps by block -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_BLOCKKERNEL_H
#define QTENSOR_LIB_CODEGEN_CPU_BLOCKKERNEL_H

#include "../Tiles/BlockPanels.h"
#include "TileLoops.h"

namespace mlir::qtensor {

/// Emits a nest that has such `loops`, and unpacks its weights in registers.
/// Where the activations are signed bytes, the sum of each block is made of
/// dots.
void emitBlockKernel(const NestSite &site, BlockLoops loops,
                     const CPUTarget &target);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_BLOCKKERNEL_H
