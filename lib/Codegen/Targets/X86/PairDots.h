//===- PairDots.h - Exact sums on AVX2's dot of bytes -----------*- C++ -*-===//
//
// `vpmaddubsw` adds two products in 16 bits, with saturation, and widening
// those costs a second multiplication. So a few steps share one word, as far as
// their weights are small. A weight that could overflow its word moves to an
// extra step.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_X86_PAIRDOTS_H
#define QTENSOR_LIB_CODEGEN_TARGETS_X86_PAIRDOTS_H

#include "../../CPU/TileLoops.h"
#include "../../Plan/Contraction.h"

namespace mlir::qtensor::x86 {

constexpr int64_t kMostStepsPerWord = 4;

/// Whether so many pairs of `weights` could saturate that words are faster.
bool saturatesOften(const Contraction &contraction, ElementsAttr weights);

/// Sets the unit of `plan` to the steps that share a word. Returns the cycles
/// that one step takes for each vector of sums, roughly.
double chooseStepsPerWord(const LoopNest &nest, ContractionPlan &plan);

void emitPairDots(const NestSite &site, const ContractionPlan &plan);

} // namespace mlir::qtensor::x86

#endif // QTENSOR_LIB_CODEGEN_TARGETS_X86_PAIRDOTS_H
