//===- CPUTarget.h - What all CPU targets have in common --------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_CPUTARGET_H
#define QTENSOR_LIB_CODEGEN_CPU_CPUTARGET_H

#include "qtensor/Codegen/Target.h"

#include "mlir/IR/PatternMatch.h"

namespace llvm {
class Function;
class TargetMachine;
} // namespace llvm

namespace mlir::qtensor {

struct NestSite;

/// The registers, caches and costs of one core.
struct Core {
  int64_t vectorBytes;
  int64_t numRegisters;
  /// A tile needs this many vectors of sums to hide the latency of one step.
  int64_t minAccumulators;
  /// With more than this many, the operands no longer fit in registers.
  int64_t maxAccumulators;
  /// What a thread can keep in its second-level cache, beside what it streams.
  int64_t cacheBytes = 192 << 10;
  /// The longest table of bytes that is faster to read in registers.
  int64_t permutedTableBytes = 256;
  /// Whether it has fused multiply-adds, and can round a vector.
  bool hasFusedMultiplyAdd = true;
  /// Whether a product in each lane is faster in f32 than in integers.
  bool sumsInFloats = false;
};

/// A target whose kernels are loops over tiles of vectors. The defaults of its
/// hooks give the right bits on any CPU, so each can be replaced by itself.
class CPUTarget : public Target {
public:
  static constexpr StringRef kFamily = "cpu";

  const Core core;

  bool runsOnHost() const final;

  /// These three handle a `qtexec.dot`: an instruction of one row, with signed
  /// weights, in which each lane of a register takes 32 bits of each factor.
  llvm::Expected<double> chooseTile(const LoopNest &nest, ContractionPlan &plan,
                                    bool isInBlock) const override;
  bool canFollow(const LoopNest &nest,
                 const ContractionPlan &plan) const override;
  virtual void emitContraction(const NestSite &site,
                               const ContractionPlan &plan) const;

  /// Returns the target's form of a `qtexec.dot` or a `qtexec.pair_dot` of one
  /// register, or null for plain arithmetic.
  virtual Value selectDot(ImplicitLocOpBuilder &builder, Operation *dot,
                          ValueRange operands) const {
    return {};
  }
  /// Likewise for a `qtexec.lookup` of any length.
  virtual Value selectLookup(ImplicitLocOpBuilder &builder, Value table,
                             Value positions) const {
    return {};
  }
  /// Returns a vector with four bytes for each lane of `vectors`, which are two
  /// to four: that lane of each in turn, and then any bytes.
  virtual Value interleaveBytes(ImplicitLocOpBuilder &builder,
                                ArrayRef<Value> vectors) const;
  /// Adds further sets of patterns, which are applied in turn.
  virtual void populatePatterns(std::vector<RewritePatternSet> &rounds,
                                MLIRContext *context) const {}

  void buildPreparation(OpPassManager &pm) const final;
  void buildKernels(OpPassManager &pm) const final;
  void buildLowering(OpPassManager &pm) const final;
  FailureOr<std::string> emitAssembly(ModuleOp module) const final;
  /// Returns a shared library that needs no other.
  FailureOr<std::string> emitCode(ModuleOp module) const final;

protected:
  CPUTarget(const TargetDescription &description, const Core &core)
      : Target(description), core(core) {}

  /// Initializes LLVM's back end, and returns one for position-independent
  /// code.
  virtual std::unique_ptr<llvm::TargetMachine> createMachine() const = 0;
  /// Sees each function last before LLVM generates its code.
  virtual void adjustFunction(llvm::Function &function) const;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_CPUTARGET_H
