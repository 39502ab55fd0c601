//===- DepthwiseKernel.h - Dots in which each lane has its own --*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_DEPTHWISEKERNEL_H
#define QTENSOR_LIB_CODEGEN_CPU_DEPTHWISEKERNEL_H

#include "TileLoops.h"

namespace mlir::qtensor {

/// Whether each lane of `tiling` sums a few bytes of its own times constant
/// weights, as in a depthwise convolution, and `target` has a dot for those.
bool suitsDepthwiseDots(const LoopNest &nest, const Tiling &tiling,
                        const CPUTarget &target);

/// Emits such a nest. The bytes of up to four taps that lie above one another
/// are interleaved into each lane, and take one dot. Neighbouring outputs use
/// the same interleaved vector for their other taps.
void emitDepthwiseDots(const NestSite &site, const Tiling &tiling,
                       const CPUTarget &target);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_DEPTHWISEKERNEL_H
