//===- Overlap.h - How far an output may overwrite an input -----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_MICRO_OVERLAP_H
#define QTENSOR_LIB_CODEGEN_TARGETS_MICRO_OVERLAP_H

#include "MicroTile.h"

namespace mlir::qtensor {

/// How many bytes apart two buffers must start, if a nest reads one while it
/// writes the other, and nothing reads the first again.
struct Overlap {
  /// If the outermost loop goes forward, the input starts so far above.
  int64_t inputLead;
  /// If it goes backward, the output does.
  int64_t outputLead;

  /// `input` is a kernel's argument. Returns nothing if the nest reads that at
  /// addresses which it computes.
  static std::optional<Overlap> find(const LoopNest &nest,
                                     const MicroTile &tile, Value input);
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_MICRO_OVERLAP_H
