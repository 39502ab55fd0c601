//===- X86Targets.cpp - The targets of x86-64 -----------------------------===//

#include "../../CPU/ChooseTiling.h"
#include "../../EmitLLVM.h"
#include "../Targets.h"
#include "AMX.h"
#include "Instructions.h"
#include "PairDots.h"
#include "Winograd.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// Descriptions
//===----------------------------------------------------------------------===//

constexpr StringRef kAVX2Features[] = {"avx2", "fma"};
constexpr StringRef kAVXVNNIFeatures[] = {"avx2", "fma", "avxvnni"};
constexpr StringRef kAVX512Features[] = {
    "avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"};
constexpr StringRef kAMXFeatures[] = {"avx2",       "fma",      "avx512f",
                                      "avx512bw",   "avx512dq", "avx512vl",
                                      "avx512vnni", "amx-tile", "amx-int8"};

constexpr MatrixInstruction getByteDot(StringRef name, int64_t lanes,
                                       double cycles, bool saturates = false) {
  return {.name = name,
          .columns = lanes,
          .depth = 4,
          .adjacentTerms = 4,
          .saturates = saturates,
          .cycles = cycles};
}

constexpr MatrixInstruction getWordDot(StringRef name, int64_t lanes,
                                       double cycles) {
  return {.name = name,
          .columns = lanes,
          .depth = 2,
          .factorBits = 16,
          .activations = Signs::Signed,
          .adjacentTerms = 2,
          .takesComputedWeights = true,
          .cycles = cycles};
}

constexpr MatrixInstruction kTileProduct{.name = "tdpbusd",
                                         .rows = 16,
                                         .columns = 16,
                                         .depth = 64,
                                         .adjacentTerms = 4,
                                         .cycles = 16};

constexpr MatrixInstruction kSSE2Instructions[] = {
    getWordDot("pmaddwd", 4, 0.62)};
constexpr MatrixInstruction kAVX2Instructions[] = {
    getByteDot("vpmaddubsw", 8, 1.05, /*saturates=*/true),
    getWordDot("vpmaddwd", 8, 0.62)};
constexpr MatrixInstruction kAVXVNNIInstructions[] = {
    getByteDot("vpdpbusd", 8, 0.5), getWordDot("vpdpwssd", 8, 0.5)};
constexpr MatrixInstruction kAVX512Instructions[] = {
    getByteDot("vpdpbusd", 16, 0.5), getWordDot("vpdpwssd", 16, 0.5)};
constexpr MatrixInstruction kAMXInstructions[] = {
    kAVX512Instructions[0], kAVX512Instructions[1], kTileProduct};

constexpr Core kSSE2Core{.vectorBytes = 16,
                         .numRegisters = 16,
                         .minAccumulators = 4,
                         .maxAccumulators = 8,
                         .permutedTableBytes = 0,
                         .hasFusedMultiplyAdd = false};
constexpr Core kAVX2Core{.vectorBytes = 32,
                         .numRegisters = 16,
                         .minAccumulators = 6,
                         .maxAccumulators = 10,
                         .sumsInFloats = true};
/// Its dot needs no register for its products.
constexpr Core kAVXVNNICore{.vectorBytes = 32,
                            .numRegisters = 16,
                            .minAccumulators = 10,
                            .maxAccumulators = 12};
constexpr Core kAVX512Core{.vectorBytes = 64,
                           .numRegisters = 32,
                           .minAccumulators = 10,
                           .maxAccumulators = 24};
/// All cores with AMX have 2 MB of second-level cache.
constexpr Core kAMXCore{.vectorBytes = 64,
                        .numRegisters = 32,
                        .minAccumulators = 10,
                        .maxAccumulators = 24,
                        .cacheBytes = 512 << 10};

namespace {
class X86Target final : public CPUTarget {
public:
  X86Target(StringRef name, ArrayRef<StringRef> features,
            ArrayRef<MatrixInstruction> instructions, const Core &core,
            TargetStatus status = TargetStatus::Proven)
      : CPUTarget({.name = name,
                   .status = status,
                   .triple = "x86_64-unknown-linux-gnu",
                   .processor = "x86-64",
                   .features = features,
                   .instructions = instructions},
                  core) {}

  bool suitsWeights(const Contraction &contraction,
                    ElementsAttr weights) const override {
    return !x86::saturatesOften(contraction, weights);
  }
  llvm::Expected<double> chooseTile(const LoopNest &nest, ContractionPlan &plan,
                                    bool isInBlock) const override;
  bool canFollow(const LoopNest &nest,
                 const ContractionPlan &plan) const override;
  void emitContraction(const NestSite &site,
                       const ContractionPlan &plan) const override;
  ArrayRef<StringRef> getNeededFeatures(ModuleOp module) const override;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<LLVM::LLVMDialect>();
  }
  Value selectDot(ImplicitLocOpBuilder &b, Operation *dot,
                  ValueRange operands) const override;
  Value selectLookup(ImplicitLocOpBuilder &b, Value table,
                     Value positions) const override;
  Value interleaveBytes(ImplicitLocOpBuilder &b,
                        ArrayRef<Value> vectors) const override {
    return uses("avx512f") ? x86::interleaveByPermutes(b, vectors)
                           : CPUTarget::interleaveBytes(b, vectors);
  }
  void populatePatterns(std::vector<RewritePatternSet> &rounds,
                        MLIRContext *context) const override;

protected:
  std::unique_ptr<llvm::TargetMachine> createMachine() const override;

private:
  /// An emulated target uses no instruction by name.
  bool uses(StringRef feature) const {
    return status != TargetStatus::Emulated &&
           llvm::is_contained(features, feature);
  }
};
} // namespace

SmallVector<const Target *> qtensor::getX86Targets() {
  using enum TargetStatus;
  static const X86Target targets[] = {
      {"cpu:generic", {}, kSSE2Instructions, kSSE2Core},
      {"cpu:avx2", kAVX2Features, kAVX2Instructions, kAVX2Core},
      {"cpu:avxvnni", kAVXVNNIFeatures, kAVXVNNIInstructions, kAVXVNNICore},
      {"cpu:avx512vnni", kAVX512Features, kAVX512Instructions, kAVX512Core},
      {"cpu:amx", kAMXFeatures, kAMXInstructions, kAMXCore, Unproven},
      {"cpu:avxvnni-emulated", kAVX2Features, kAVXVNNIInstructions,
       kAVXVNNICore, Emulated},
      {"cpu:avx512vnni-emulated", kAVX2Features, kAVX512Instructions,
       kAVX512Core, Emulated},
      {"cpu:amx-emulated", kAVX2Features, kAMXInstructions, kAMXCore,
       Emulated}};
  return llvm::to_vector_of<const Target *>(llvm::make_pointer_range(targets));
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

llvm::Expected<double> X86Target::chooseTile(const LoopNest &nest,
                                             ContractionPlan &plan,
                                             bool isInBlock) const {
  if (plan.instruction->name == kTileProduct.name)
    return x86::chooseAMXTile(nest, plan, core);
  Core room = core;
  double stepCycles = plan.instruction->cycles;
  if (plan.instruction->saturates) {
    stepCycles = x86::chooseStepsPerWord(nest, plan);
    // Steps that share a word hold all of their weights, two vectors each, at
    // once.
    room.maxAccumulators -=
        2 * std::min<int64_t>(plan.unit / plan.instruction->depth - 1, 2);
  }
  double cycles = chooseRegisterTile(nest, plan, room, isInBlock);
  for (const MatrixInstruction &words : instructions)
    if (words.factorBits == 16 && !isInBlock)
      x86::chooseWinograd(nest, plan, stepCycles, words, core);
  return cycles;
}

bool X86Target::canFollow(const LoopNest &nest,
                          const ContractionPlan &plan) const {
  if (plan.instruction->name == kTileProduct.name)
    return x86::isAMXTile(nest, plan);
  if (auto winograd = x86::getWinogradPlan(nest, plan))
    return x86::isSound(nest, *winograd);
  if (plan.instruction->saturates)
    return plan.unit % plan.instruction->depth == 0 &&
           plan.unit <= x86::kMostStepsPerWord * plan.instruction->depth &&
           isRegisterTile(nest, plan, core);
  return CPUTarget::canFollow(nest, plan);
}

void X86Target::emitContraction(const NestSite &site,
                                const ContractionPlan &plan) const {
  if (plan.instruction->name == kTileProduct.name)
    x86::emitAMX(site, plan, /*isEmulated=*/!uses("amx-int8"));
  else if (auto winograd = x86::getWinogradPlan(site.nest, plan))
    x86::emitWinograd(site, *winograd);
  else if (plan.instruction->saturates)
    x86::emitPairDots(site, plan);
  else
    CPUTarget::emitContraction(site, plan);
}

/// A process cannot give back its permission to use tiles, so a model that has
/// none does not ask for it.
ArrayRef<StringRef> X86Target::getNeededFeatures(ModuleOp module) const {
  auto stopAtTile = [](LLVM::CallIntrinsicOp call) -> WalkResult {
    return success(llvm::none_of(call->getResultTypes(),
                                 llvm::IsaPred<LLVM::LLVMX86AMXType>));
  };
  bool hasIdleTiles =
      uses("amx-tile") && !module.walk(stopAtTile).wasInterrupted();
  return hasIdleTiles ? ArrayRef<StringRef>(kAVX512Features) : features;
}

//===----------------------------------------------------------------------===//
// Instructions
//===----------------------------------------------------------------------===//

Value X86Target::selectDot(ImplicitLocOpBuilder &b, Operation *dot,
                           ValueRange operands) const {
  Value lhs = operands[0], rhs = operands[1];
  bool hasVNNI = uses("avxvnni") || uses("avx512vnni");
  bool hasBytes = getElementTypeOrSelf(lhs).isInteger(8);
  if (isa<exec::PairDotOp>(dot))
    return uses("avx2") && !hasVNNI
               ? callIntrinsic(
                     b, "llvm.x86.avx2.pmadd.ub.sw",
                     VectorType::get({core.vectorBytes / 2}, b.getI16Type()),
                     operands)
               : Value();
  Value sums = operands[2];
  VectorType type = getVectorType(sums);
  if (hasVNNI && !(hasBytes && cast<exec::DotOp>(dot).getIsSigned())) {
    // These intrinsics serve both encodings, and take their factors as i32.
    Value left = vector::BitCastOp::create(b, type, lhs);
    Value right = vector::BitCastOp::create(b, type, rhs);
    std::string name =
        llvm::formatv("llvm.x86.avx512.vpdp{0}.{1}", hasBytes ? "busd" : "wssd",
                      8 * core.vectorBytes);
    return callIntrinsic(b, name, type, {sums, left, right});
  }
  if (hasBytes || !uses("avx2"))
    return {};
  return arith::AddIOp::create(
      b, sums, callIntrinsic(b, "llvm.x86.avx2.pmadd.wd", type, {lhs, rhs}));
}

Value X86Target::selectLookup(ImplicitLocOpBuilder &b, Value table,
                              Value positions) const {
  if (uses("avx512f"))
    return x86::lookUpByPermutes(b, table, positions);
  return uses("avx2") ? x86::lookUpByShuffles(b, table, positions) : Value();
}

void X86Target::populatePatterns(std::vector<RewritePatternSet> &rounds,
                                 MLIRContext *context) const {
  if (uses("avx2"))
    x86::populateNarrowingPatterns(rounds.emplace_back(context),
                                   core.vectorBytes);
  x86::populateConversionPatterns(rounds.emplace_back(context));
}

std::unique_ptr<llvm::TargetMachine> X86Target::createMachine() const {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  });
  // A tile's sums hide the latency, so LLVM need not split this dot.
  SmallVector<StringRef> enabled(features);
  enabled.push_back("fast-dpwssd");
  return qtensor::createMachine(*this, enabled, llvm::Reloc::PIC_);
}
