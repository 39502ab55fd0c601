//===- Target.cpp - What code generation knows about a machine ------------===//

#include "qtensor/Codegen/Target.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace mlir::qtensor;

constexpr StringRef kAVX2Features[] = {"avx2", "fma"};
constexpr StringRef kVNNIFeatures[] = {
    "avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"};

constexpr StringRef kNEONFeatures[] = {"neon", "dotprod"};

constexpr StringRef kAmpereFeatures[] = {"cuda:sm_80"};
constexpr StringRef kHopperFeatures[] = {"cuda:sm_90a"};

constexpr int64_t kSharedScratchBytes = 72 << 10;

constexpr Target kTargets[] = {
    {.name = "cpu:generic",
     .features = {},
     .dotInstructions = DotInstructions::Portable,
     .hasByteDot = false,
     .vectorBytes = 16,
     .minAccumulators = 4,
     .maxAccumulators = 8},
    {.name = "cpu:avx2",
     .features = kAVX2Features,
     .dotInstructions = DotInstructions::AVX2,
     .hasByteDot = true,
     .byteDotSaturates = true,
     .vectorBytes = 32,
     .minAccumulators = 6,
     .maxAccumulators = 10,
     .permutedTableBytes = 256},
    {.name = "cpu:avx512vnni",
     .features = kVNNIFeatures,
     .dotInstructions = DotInstructions::AVX512VNNI,
     .hasByteDot = true,
     .vectorBytes = 64,
     .minAccumulators = 10,
     .maxAccumulators = 24,
     .permutedTableBytes = 256},
    {.name = "cpu:neon",
     .features = kNEONFeatures,
     .dotInstructions = DotInstructions::NEON,
     .hasByteDot = true,
     .byteDotIsSigned = true,
     .vectorBytes = 16,
     .minAccumulators = 8,
     .maxAccumulators = 24,
     .permutedTableBytes = 256},
    {.name = "cuda:sm_80",
     .features = kAmpereFeatures,
     .dotInstructions = DotInstructions::WarpMMA,
     .hasByteDot = true,
     .scratchBytes = kSharedScratchBytes,
     .chip = "sm_80",
     .ptxVersion = "+ptx71",
     // Later GPUs that run this code have less than an A100.
     .sharedBytes = 99 << 10,
     .numMultiprocessors = 108},
    {.name = "cuda:sm_90",
     .features = kHopperFeatures,
     .dotInstructions = DotInstructions::WarpgroupMMA,
     .hasByteDot = true,
     .scratchBytes = kSharedScratchBytes,
     .chip = "sm_90a",
     .ptxVersion = "+ptx84",
     .sharedBytes = 227 << 10,
     .numMultiprocessors = 132,
     .overlapsLaunches = true},
};

/// VNNI's layouts, packing and tiles on portable instructions, so that tests
/// can run them on any machine with AVX2.
constexpr Target kEmulatedVNNI = [] {
  Target target = kTargets[2];
  target.name = "cpu:avx512vnni-emulated";
  target.features = kAVX2Features;
  target.dotInstructions = DotInstructions::Portable;
  return target;
}();

bool Target::runsOnHost() const {
  static const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  return llvm::all_of(features,
                      [](StringRef feature) { return host.lookup(feature); });
}

ArrayRef<Target> Target::getAll() { return kTargets; }

const Target *Target::lookUp(StringRef name, Location loc) {
  if (name == kEmulatedVNNI.name)
    return &kEmulatedVNNI;
  for (const Target &target : llvm::reverse(kTargets))
    if (name == target.name || (name == "cpu" && target.runsOnHost()) ||
        (name == "cuda" && target.isCUDA()))
      return &target;
  InFlightDiagnostic diag = emitError(loc)
                            << "there is no target '" << name
                            << "' to generate code for; choose from cpu, cuda";
  for (const Target &target : kTargets)
    diag << ", " << target.name;
  return nullptr;
}

SmallVector<const Target *> Target::lookUpAll(StringRef name, Location loc) {
  SmallVector<const Target *> targets;
  if (name == "cuda")
    llvm::copy_if(llvm::make_pointer_range(kTargets),
                  std::back_inserter(targets), std::mem_fn(&Target::isCUDA));
  else if (const Target *target = lookUp(name, loc))
    targets.push_back(target);
  return targets;
}
