//===- CUDATarget.cpp - The targets of NVIDIA's GPUs ----------------------===//

#include "CUDATarget.h"

#include "../../EmitLLVM.h"
#include "../Targets.h"
#include "WarpMatmul.h"
#include "qtensor/Codegen/Targets/CUDA/Passes.h"

#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Func/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// Descriptions
//===----------------------------------------------------------------------===//

/// Tensor cores take bytes of either sign, and nothing wider. Their factors
/// pass through shared memory, so the copies decide the alignment.
constexpr MatrixInstruction getTensorCores(StringRef name, int64_t rows,
                                           double cycles) {
  return {.name = name,
          .rows = rows,
          .columns = kFragmentColumns,
          .depth = kFragmentDepth,
          .activations = Signs::Either,
          .weights = Signs::Either,
          .adjacentTerms = 0,
          .takesComputedWeights = true,
          .leastAlignment = kNarrowestCopy,
          .bestAlignment = kWidestCopy,
          .cycles = cycles};
}

/// The same instruction, for what cannot pass through shared memory as it is.
constexpr MatrixInstruction kOnByteSlices{.name = "mma.sync on byte slices",
                                          .rows = kFragmentRows,
                                          .columns = kFragmentColumns,
                                          .depth = kFragmentDepth,
                                          .adjacentTerms = 0,
                                          .takesComputedWeights = true,
                                          .splitsFactors = true,
                                          .bestAlignment = kOwnTerms,
                                          .cycles = 4 * 2.048};

/// The cycles are those of a multiprocessor, from an H100's published rates.
constexpr MatrixInstruction kAmpereInstructions[] = {
    getTensorCores("mma.sync", kFragmentRows, 2.048), kOnByteSlices};
constexpr MatrixInstruction kHopperInstructions[] = {
    kAmpereInstructions[0], getTensorCores("wgmma", 4 * kFragmentRows, 4),
    kOnByteSlices};

constexpr StringRef kAmpereFeatures[] = {"cuda:sm_80"};
constexpr StringRef kHopperFeatures[] = {"cuda:sm_90a"};

/// Later GPUs that run this code have less shared memory than an A100. PTX 8.1
/// has room for `kMaxParameters`, and 8.4 a `wgmma` of mixed signs.
constexpr Chip kAmpere{
    .ptxVersion = "ptx81", .sharedBytes = 99 << 10, .numMultiprocessors = 108};
constexpr Chip kHopper{.ptxVersion = "ptx84",
                       .sharedBytes = 227 << 10,
                       .numMultiprocessors = 132,
                       .overlapsLaunches = true};

CUDATarget::CUDATarget(StringRef name, StringRef processor,
                       ArrayRef<StringRef> features,
                       ArrayRef<MatrixInstruction> instructions,
                       const Chip &chip)
    : Target({.name = name,
              .triple = "nvptx64-nvidia-cuda",
              .processor = processor,
              .features = features,
              .instructions = instructions,
              .scratchBytes = 72 << 10,
              .nearBytes = 0,
              .hasCacheSets = false}),
      chip(chip) {}

SmallVector<const Target *> qtensor::getCUDATargets() {
  static const CUDATarget targets[] = {
      {"cuda:sm_80", "sm_80", kAmpereFeatures, kAmpereInstructions, kAmpere},
      {"cuda:sm_90", "sm_90a", kHopperFeatures, kHopperInstructions, kHopper}};
  return llvm::to_vector_of<const Target *>(llvm::make_pointer_range(targets));
}

static bool hasStaticColumns(const LoopNest &nest,
                             const ContractionPlan &plan) {
  return nest.sizes[plan.columnLoop].isStatic() &&
         nest.getTripCount(plan.groupLoops).isStatic();
}

llvm::Expected<double> CUDATarget::chooseTile(const LoopNest &nest,
                                              ContractionPlan &plan,
                                              bool isInBlock) const {
  if (plan.instruction->splitsFactors)
    return chooseWarpTile(nest, plan, chip, isInBlock);
  if (isInBlock || nest.getReductionLoops().empty())
    return llvm::createStringError("it is too small for the tensor cores");
  if (!hasStaticColumns(nest, plan))
    return llvm::createStringError(
        "both factors have a size that is chosen at run time");
  return BlockTile::choose(nest, plan, chip);
}

bool CUDATarget::canFollow(const LoopNest &nest,
                           const ContractionPlan &plan) const {
  const Access &activation = nest.accesses[plan.activation];
  if (plan.unit != getAlignment(activation.offset, activation.strides,
                                plan.runLoops, plan.instruction->bestAlignment))
    return false;
  return plan.instruction->splitsFactors
             ? isWarpTile(nest, plan)
             : hasStaticColumns(nest, plan) && BlockTile::get(nest, plan, chip);
}

//===----------------------------------------------------------------------===//
// Stages
//===----------------------------------------------------------------------===//

void CUDATarget::getDependentDialects(DialectRegistry &registry) const {
  registry.insert<nvgpu::NVGPUDialect>();
  registerNVVMDialectTranslation(registry);
}

void CUDATarget::buildKernels(OpPassManager &pm) const {
  pm.addPass(createGenerateCUDAKernelsPass({name.str()}));
  pm.addNestedPass<func::FuncOp>(createCSEPass());
  pm.addPass(func::createDuplicateFunctionEliminationPass());
  pm.addPass(createFormGPUModulePass());
}

void CUDATarget::buildLowering(OpPassManager &pm) const {
  pm.addPass(createSelectCUDAInstructionsPass());
  pm.addNestedPass<gpu::GPUModuleOp>(createCSEPass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertCUDAKernelsToNVVMPass());
  pm.addPass(createConvertNVVMToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

/// LLVM 21 compares the lanes of a vector of bytes as if they were unsigned,
/// even if they are not. With their sign bits flipped, that is right.
static void avoidSignedByteCompares(llvm::Function &function) {
  for (llvm::Instruction &instruction : llvm::instructions(function)) {
    auto *compare = llvm::dyn_cast<llvm::ICmpInst>(&instruction);
    if (!compare || !compare->isSigned() || !compare->getType()->isVectorTy() ||
        !compare->getOperand(0)->getType()->isIntOrIntVectorTy(8))
      continue;
    llvm::IRBuilder<> builder(compare);
    for (llvm::Use &operand : compare->operands())
      operand = builder.CreateXor(operand, 0x80);
    compare->setPredicate(compare->getUnsignedPredicate());
    compare->setSameSign(false);
  }
}

FailureOr<std::string> CUDATarget::emitAssembly(ModuleOp module) const {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  return emitFile(*module.getOps<gpu::GPUModuleOp>().begin(),
                  *createMachine(*this, chip.ptxVersion, std::nullopt),
                  llvm::CodeGenFileType::AssemblyFile, avoidSignedByteCompares);
}

FailureOr<std::string> CUDATarget::emitCode(ModuleOp module) const {
  FailureOr<std::string> text = emitAssembly(module);
  // The driver reads PTX up to a null.
  if (succeeded(text))
    text->push_back('\0');
  return text;
}
