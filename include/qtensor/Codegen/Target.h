//===- Target.h - What code generation knows about a machine ----*- C++ -*-===//

#ifndef QTENSOR_CODEGEN_TARGET_H
#define QTENSOR_CODEGEN_TARGET_H

#include "mlir/IR/Location.h"

namespace mlir::qtensor {

/// The instructions that multiply and add narrow integers.
enum class DotInstructions : uint8_t {
  Portable,
  AVX2,
  AVX512VNNI,
  NEON,
  WarpMMA,
  WarpgroupMMA
};

struct Target {
  StringRef name;
  /// What the code needs: CPU features by LLVM's names, or a kind of GPU.
  ArrayRef<StringRef> features;
  DotInstructions dotInstructions;
  /// Whether to multiply four pairs of bytes per lane, and not two of words.
  bool hasByteDot;
  /// Whether that is exact only while each two adjacent products fit in an i16.
  bool byteDotSaturates = false;
  /// Whether it takes signed bytes on both sides.
  bool byteDotIsSigned = false;
  int64_t vectorBytes = 0;
  /// A tile needs this many vectors of sums to hide the latency of one step.
  int64_t minAccumulators = 0;
  /// With more than this many, the operands no longer fit in registers.
  int64_t maxAccumulators = 0;

  /// The longest table of bytes that permutes can read, or 0.
  int64_t permutedTableBytes = 0;

  /// What a block of rows may take on a thread's stack, or in shared memory.
  int64_t scratchBytes = 256 << 10;

  /// Of a GPU: LLVM's names for it and for its PTX version.
  StringRef chip = {};
  StringRef ptxVersion = {};
  /// The shared memory that blocks on one multiprocessor can count on.
  int64_t sharedBytes = 0;
  /// That of the largest GPU of its kind, which a grid should fill.
  int64_t numMultiprocessors = 0;
  /// Whether a kernel can start before the one in front of it ends.
  bool overlapsLaunches = false;

  bool isCUDA() const { return !chip.empty(); }
  bool isArm() const { return dotInstructions == DotInstructions::NEON; }
  bool hasFeature(StringRef feature) const {
    return llvm::is_contained(features, feature);
  }
  bool runsOnHost() const;

  /// Returns the targets that users choose from, the slowest first.
  static ArrayRef<Target> getAll();

  /// Returns the target called `name`, where "cpu" is the best one for this
  /// machine, or null after reporting an error at `loc`.
  static const Target *lookUp(StringRef name, Location loc);
  /// Likewise, but "cuda" is every kind of GPU and not just the newest. The
  /// list is empty after an error.
  static SmallVector<const Target *> lookUpAll(StringRef name, Location loc);
};

} // namespace mlir::qtensor

#endif // QTENSOR_CODEGEN_TARGET_H
