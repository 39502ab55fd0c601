//===- Target.h - What code generation knows about a machine ----*- C++ -*-===//

#ifndef QTENSOR_CODEGEN_TARGET_H
#define QTENSOR_CODEGEN_TARGET_H

#include "mlir/IR/Location.h"

namespace mlir::qtensor {

/// The instructions that a `qtexec.dot` becomes.
enum class DotInstructions : uint8_t { Portable, AVX2, AVX512VNNI };

struct Target {
  StringRef name;
  /// The CPU features that the code needs, by LLVM's names.
  ArrayRef<StringRef> features;
  DotInstructions dotInstructions;
  /// Whether to multiply four pairs of bytes per lane, and not two of words.
  bool hasByteDot;
  /// Whether that is exact only while each two adjacent products fit in an i16.
  bool byteDotSaturates = false;
  int64_t vectorBytes;
  /// A tile needs this many vectors of sums to hide the latency of one step.
  int64_t minAccumulators;
  /// With more than this many, the operands no longer fit in registers.
  int64_t maxAccumulators;

  bool hasFeature(StringRef feature) const {
    return llvm::is_contained(features, feature);
  }
  bool runsOnHost() const;

  /// Returns the targets that users choose from, the slowest first.
  static ArrayRef<Target> getAll();

  /// Returns the target called `name`, where "cpu" is the best one for this
  /// machine, or null after reporting an error at `loc`.
  static const Target *lookUp(StringRef name, Location loc);
};

} // namespace mlir::qtensor

#endif // QTENSOR_CODEGEN_TARGET_H
