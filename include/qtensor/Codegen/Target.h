//===- Target.h - The interface to a processor ------------------*- C++ -*-===//

#ifndef QTENSOR_CODEGEN_TARGET_H
#define QTENSOR_CODEGEN_TARGET_H

#include "qtensor/Codegen/MatrixInstruction.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Error.h"

namespace mlir::qtensor {

struct Contraction;
struct ContractionPlan;
struct LoopNest;

enum class TargetStatus : uint8_t {
  /// The name of its family may stand for it.
  Proven,
  /// It has not run on real hardware, so users have to ask for it by name.
  Unproven,
  /// It has another target's plans on portable code, and only tests know it.
  Emulated
};

/// What shared code knows about any target.
struct TargetDescription {
  /// The family, a colon and the kind, as in "cpu:generic".
  StringRef name;
  TargetStatus status = TargetStatus::Proven;
  /// LLVM's names for the platform and for the processor.
  StringRef triple;
  StringRef processor;
  /// What the runtime must find on a machine before it loads the code.
  ArrayRef<StringRef> features = {};
  /// The first that can read a layer decides how its activations are stored.
  ArrayRef<MatrixInstruction> instructions;
  /// What one block of rows may take, on a stack or in on-chip memory.
  int64_t scratchBytes = 256 << 10;
  /// What a block of rows should keep to, so as to stay in the first cache. If
  /// that leaves room, short rows go in larger blocks.
  int64_t nearBytes = 32 << 10;
  /// Whether strides that are a power of 2 crowd a few sets of its caches.
  bool hasCacheSets = true;
};

/// A processor that code is generated for. Shared code reads the description
/// and calls the hooks, and never asks which target it has.
class Target : public TargetDescription {
public:
  Target(const Target &) = delete;
  Target &operator=(const Target &) = delete;
  virtual ~Target() = default;

  /// Returns all targets, the slowest first.
  static ArrayRef<const Target *> getAll();
  /// Returns the names that users choose from, with commas between them.
  static std::string listNames();
  /// Returns the targets that `name` stands for, the fastest first. A family's
  /// name is the best for this machine or, for devices, all of them.
  static llvm::Expected<SmallVector<const Target *>> find(StringRef name);
  /// Returns the first of those, which must be of `family`.
  static llvm::Expected<const Target *> findIn(StringRef family,
                                               StringRef name);
  /// Returns the first that `name` stands for, or null after reporting an error
  /// at `loc`.
  static const Target *lookUp(StringRef name, Location loc);
  /// Likewise, for a pass that serves one family.
  template <typename Family>
  static const Family *lookUp(StringRef name, Location loc) {
    return static_cast<const Family *>(lookUp(name, Family::kFamily, loc));
  }

  StringRef getFamily() const { return name.split(':').first; }
  /// Returns null if the target has no instruction of that name.
  const MatrixInstruction *findInstruction(StringRef instruction) const;
  /// Targets are ranked by the rate of their fastest instruction.
  bool isFasterThan(const Target &other) const;

  /// Whether kernels run on a device, which the compiler does not look for.
  virtual bool isDevice() const { return false; }
  virtual bool runsOnHost() const { return false; }
  /// Whether this is a `FirmwareTarget`, whose code runs with no runtime.
  virtual bool isFirmware() const { return false; }

  //===--------------------------------------------------------------------===//
  // Contractions
  //===--------------------------------------------------------------------===//

  /// Whether an instruction that saturates still pays for these `weights`.
  virtual bool suitsWeights(const Contraction &contraction,
                            ElementsAttr weights) const {
    return true;
  }

  /// Gives `plan`, whose loops are sorted, its tile and its options. Returns a
  /// guess at its cycles, or why it cannot run. `isInBlock` says that the nest
  /// is for one block of a kernel that works by rows.
  virtual llvm::Expected<double> chooseTile(const LoopNest &nest,
                                            ContractionPlan &plan,
                                            bool isInBlock) const = 0;
  /// Whether it has right code for `plan`, which may have been written by hand.
  virtual bool canFollow(const LoopNest &nest,
                         const ContractionPlan &plan) const = 0;

  //===--------------------------------------------------------------------===//
  // Stages
  //===--------------------------------------------------------------------===//

  /// Registers the dialects that only this target's kernels use.
  virtual void getDependentDialects(DialectRegistry &registry) const {}

  /// Adds the passes that fit a function of linalg ops to the target.
  virtual void buildPreparation(OpPassManager &pm) const {}
  /// Adds those that give the kernels of a planned schedule their loops.
  virtual void buildKernels(OpPassManager &pm) const = 0;
  /// Adds those that take the kernels on to the LLVM dialect.
  virtual void buildLowering(OpPassManager &pm) const = 0;

  /// These compile lowered kernels: for people, and for the runtime.
  virtual FailureOr<std::string> emitAssembly(ModuleOp module) const = 0;
  virtual FailureOr<std::string> emitCode(ModuleOp module) const = 0;
  /// Returns those of `features` that lowered kernels cannot do without.
  virtual ArrayRef<StringRef> getNeededFeatures(ModuleOp module) const {
    return features;
  }

protected:
  explicit Target(const TargetDescription &description)
      : TargetDescription(description) {}

private:
  static const Target *lookUp(StringRef name, StringRef family, Location loc);
};

/// Registers the dialects and the passes that belong to single targets.
void registerTargetDialects(DialectRegistry &registry);
void registerTargetPasses();

} // namespace mlir::qtensor

#endif // QTENSOR_CODEGEN_TARGET_H
