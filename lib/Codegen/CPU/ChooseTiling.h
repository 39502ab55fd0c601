//===- ChooseTiling.h - Choose the tile of a loop nest ----------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_CHOOSETILING_H
#define QTENSOR_LIB_CODEGEN_CPU_CHOOSETILING_H

#include "../Tiles/Tiling.h"
#include "qtensor/Codegen/Target.h"

namespace mlir::qtensor {

/// `isInBlock` says that the nest is one of a kernel that works by rows.
Tiling chooseTiling(const LoopNest &nest, const Target &target, bool isInBlock);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_CHOOSETILING_H
