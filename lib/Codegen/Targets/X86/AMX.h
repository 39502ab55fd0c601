//===- AMX.h - Contractions on tile registers -------------------*- C++ -*-===//
//
// A tile register loads up to 16 rows that are one stride apart, which here is
// a strip: neighbours along the last loop of rows. A block of sums has up to
// two strips and 32 columns, which takes four registers and leaves two for each
// factor. Sums reach the epilogue through memory.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_X86_AMX_H
#define QTENSOR_LIB_CODEGEN_TARGETS_X86_AMX_H

#include "../../CPU/TileLoops.h"

namespace mlir::qtensor::x86 {

/// Gives a plan for `tdpbusd` its tile. Returns a guess at the cycles, or why
/// the instruction does not suit.
llvm::Expected<double> chooseAMXTile(const LoopNest &nest,
                                     ContractionPlan &plan, const Core &core);

/// Whether the tile of `plan` is of the kind that `chooseAMXTile` gives.
bool isAMXTile(const LoopNest &nest, const ContractionPlan &plan);

/// With `isEmulated`, loops of vector dots stand in for the tile instructions.
void emitAMX(const NestSite &site, const ContractionPlan &plan,
             bool isEmulated);

} // namespace mlir::qtensor::x86

#endif // QTENSOR_LIB_CODEGEN_TARGETS_X86_AMX_H
