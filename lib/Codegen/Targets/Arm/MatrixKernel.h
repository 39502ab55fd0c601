//===- MatrixKernel.h - Contractions on `usmmla` ----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_ARM_MATRIXKERNEL_H
#define QTENSOR_LIB_CODEGEN_TARGETS_ARM_MATRIXKERNEL_H

#include "../../CPU/TileLoops.h"

namespace mlir::qtensor::arm {

/// Emits register tiles in which each register has two columns of two rows.
void emitMatrixTiles(const NestSite &site, const ContractionPlan &plan);

} // namespace mlir::qtensor::arm

#endif // QTENSOR_LIB_CODEGEN_TARGETS_ARM_MATRIXKERNEL_H
