//===- ContractionPlan.h - A loop nest as a matmul --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_PLAN_CONTRACTIONPLAN_H
#define QTENSOR_LIB_CODEGEN_PLAN_CONTRACTIONPLAN_H

#include "LoopNest.h"
#include "qtensor/Codegen/Target.h"

#include <limits>
#include <map>

namespace mlir::qtensor {

/// How a nest runs on a matrix instruction, as `groups x rows x columns` sums.
/// The rows of a convolution are its output positions, so the matmul stays
/// implicit: the terms of a row lie in one run of activations for each tap.
struct ContractionPlan {
  const MatrixInstruction *instruction;
  /// Indices of accesses.
  unsigned activation;
  unsigned weights;
  bool hasUnsignedActivation;
  bool hasUnsignedWeights;

  /// Columns differ in their weights and rows in their activations. Groups
  /// differ in both.
  unsigned columnLoop;
  SmallVector<unsigned> groupLoops;
  SmallVector<unsigned> rowLoops;
  /// The reduction loops that walk adjacent activations together, outermost
  /// first. In channels-last order they are a row of taps, and the channels.
  SmallVector<unsigned> runLoops;
  /// The other reduction loops.
  SmallVector<unsigned> tapLoops;
  /// The activations from the first of a run to its last.
  int64_t span;
  /// Whether computed weights have their columns adjacent, so that each pair of
  /// terms is interleaved in registers. Such a run may have a run-time size, of
  /// which `span` is the bound, and so may that of an instruction that splits
  /// its factors.
  bool interleavesWeights;

  /// If it is not 0, the `tileColumns` that the weights are packed for already.
  int64_t packedColumns = 0;

  // The target chooses the rest.

  /// A run is read in units of this many activations. Those that are no term
  /// get a weight of zero.
  int64_t unit;
  /// The sums that are computed together.
  int64_t tileRows = 1;
  int64_t tileColumns = 1;
  /// Whatever else the target has decided, by name.
  std::map<StringRef, int64_t> options;

  /// What decides the layout of packed weights.
  struct Packing {
    const MatrixInstruction *instruction;
    int64_t tileColumns;
  };

  /// The cycles of a plan that is to be taken only if there is no other.
  static constexpr double kLastResort = std::numeric_limits<double>::infinity();

  /// Returns the cheapest plan for `nest`, or why there is none. It keeps to
  /// `packing`, as far as the target's tiles can.
  static llvm::Expected<ContractionPlan>
  choose(const LoopNest &nest, const Target &target, bool isInBlock,
         std::optional<Packing> packing = std::nullopt);

  exec::PlanAttr toAttr(const LoopNest &nest) const;
  /// Reports an error unless `attr` is a plan for this nest and target.
  static FailureOr<ContractionPlan>
  fromAttr(exec::PlanAttr attr, const LoopNest &nest, const Target &target);

  /// An option that has not been set is 0.
  int64_t getOption(StringRef name) const {
    auto found = options.find(name);
    return found == options.end() ? 0 : found->second;
  }

  int64_t getUnitsPerRun() const { return llvm::divideCeilSigned(span, unit); }
  int64_t getRunLength() const { return getUnitsPerRun() * unit; }
  /// Returns the length of all runs together.
  int64_t getDepth(const LoopNest &nest) const {
    return nest.getTripCount(tapLoops).getStatic() * getRunLength();
  }
};

/// Whether `nest` sums products of integers, in which several results share an
/// activation. Such a nest is slow without a plan.
bool needsPlan(const LoopNest &nest);

/// Returns the largest power of two, up to `limit`, that divides `offset`, and
/// `strides` along all loops but `excluded`.
int64_t getAlignment(ArrayRef<Size> offset, ArrayRef<Size> strides,
                     ArrayRef<unsigned> excluded, int64_t limit);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_PLAN_CONTRACTIONPLAN_H
