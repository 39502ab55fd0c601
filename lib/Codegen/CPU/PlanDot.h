//===- PlanDot.h - Put a reduction on the dot instruction -------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_PLANDOT_H
#define QTENSOR_LIB_CODEGEN_CPU_PLANDOT_H

#include "../Tiles/Tiling.h"
#include "qtensor/Codegen/Target.h"

namespace mlir::qtensor {

/// The cycles that AVX2 takes for a dot of words, on each vector of sums.
constexpr double kWordStepCycles = 0.62;

/// Sets the dot of `tiling` and its lane loop, if `nest` can have one.
void planDot(const LoopNest &nest, const Target &target, Tiling &tiling);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_PLANDOT_H
