//===- MicroTarget.h - What all small cores have in common ------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_MICRO_MICROTARGET_H
#define QTENSOR_LIB_CODEGEN_TARGETS_MICRO_MICROTARGET_H

#include "../../Plan/ContractionPlan.h"
#include "qtensor/Codegen/FirmwareTarget.h"

namespace mlir::qtensor {

/// What decides the tiles of a core with no cache, which issues one instruction
/// at a time.
struct MicroCore {
  /// The most sums that its registers hold, beside their factors and pointers.
  int64_t sums;
  /// The lanes of 32 bits in a vector, or 1.
  int64_t lanes = 1;
  /// The most instructions that unrolling may put in one round of dots.
  int64_t roundInstructions = 112;
};

/// Each of its matrix instructions has one row and one column, and its `cycles`
/// count the instructions that `emitDot` gives.
class MicroTarget : public FirmwareTarget {
public:
  /// Returns the target of that name, or null after reporting an error.
  static const MicroTarget *lookUp(StringRef name, Location loc);

  /// Puts `codes`, a vector of the instruction's depth or else one byte, into
  /// the registers that `emitDot` takes.
  virtual SmallVector<Value> emitFactors(ImplicitLocOpBuilder &builder,
                                         Value codes, bool isUnsigned) const;
  /// Adds their products to `sum`.
  virtual Value emitDot(ImplicitLocOpBuilder &builder, ValueRange activations,
                        ValueRange weights, Value sum) const;
  /// Returns the instructions that load and unpack the factors of one step.
  virtual int64_t getLoadCost() const { return 1; }

  llvm::Expected<double> chooseTile(const LoopNest &nest, ContractionPlan &plan,
                                    bool isInBlock) const final;
  bool canFollow(const LoopNest &nest, const ContractionPlan &plan) const final;
  void buildKernels(OpPassManager &pm) const final;

  const MicroCore core;

protected:
  MicroTarget(const TargetDescription &description, MicroCore core)
      : FirmwareTarget(description), core(core) {}

  /// What a core has if it has nothing better.
  static constexpr MatrixInstruction kMultiply{.name = "mul",
                                               .columns = 1,
                                               .depth = 1,
                                               .activations = Signs::Either,
                                               .weights = Signs::Either,
                                               .adjacentTerms = 1,
                                               .cycles = 2};
};

const Target *getCTarget();

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_MICRO_MICROTARGET_H
