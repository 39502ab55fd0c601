//===- EmitLLVM.cpp - From the LLVM dialect to a file ---------------------===//

#include "EmitLLVM.h"

#include "qtensor/Support/Cancellation.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/TargetParser/SubtargetFeature.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Kernels arrive tiled, vectorized and unrolled. LLVM's own passes for those,
/// and its reassociation, would only make a tile spill, so these just tidy up.
constexpr llvm::StringLiteral kCleanupPipeline =
    "always-inline,function(early-cse<memssa>,instcombine<no-verify-fixpoint>,"
    "simplifycfg,loop-mssa(loop-rotate,licm),gvn,"
    "instcombine<no-verify-fixpoint>,simplifycfg,adce)";

std::unique_ptr<llvm::TargetMachine>
qtensor::createMachine(const Target &target, ArrayRef<StringRef> features,
                       std::optional<llvm::Reloc::Model> relocations) {
  llvm::SubtargetFeatures enabled;
  for (StringRef feature : features)
    enabled.AddFeature(feature);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  llvm::Triple triple(target.triple);
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, target.processor, enabled.getString(),
                                options, relocations));
}

namespace {
/// Has LLVM skip every pass that it can, once the work has been cancelled.
struct CancellationGate final : llvm::OptPassGate {
  explicit CancellationGate(MLIRContext *context) : context(context) {}

  bool isEnabled() const override { return isCancelled(context); }
  /// The function in hand gets all of its passes, since LLVM can crash on
  /// machine code that has had only some.
  bool shouldRunPass(StringRef, StringRef unit) const override {
    if (!unitInHand)
      unitInHand = unit.str();
    return unit == *unitInHand;
  }

  MLIRContext *context;
  mutable std::optional<std::string> unitInHand;
};
} // namespace

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback(
      [&](StringRef, const llvm::Any &) {
        return !module.getContext().getOptPassGate().isEnabled();
      });
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine, llvm::PipelineTuningOptions(),
                            std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, kCleanupPipeline));
  passes.run(module, modules);
}

FailureOr<std::string>
qtensor::emitFile(Operation *module, llvm::TargetMachine &machine,
                  llvm::CodeGenFileType fileType,
                  function_ref<void(llvm::Function &)> adjust) {
  OwningOpRef<ModuleOp> kernels = ModuleOp::create(module->getLoc());
  for (Operation &op : module->getRegion(0).front())
    if (isa<LLVM::LLVMFuncOp, LLVM::GlobalOp>(op))
      kernels->push_back(op.clone());
  CancellationGate gate(module->getContext());
  llvm::LLVMContext context;
  context.setOptPassGate(gate);
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(*kernels, context, "qtensor");
  if (!code)
    return failure();

  code->setTargetTriple(machine.getTargetTriple());
  code->setDataLayout(machine.createDataLayout());
  optimize(*code, machine);
  if (isCancelled(module->getContext()))
    return failure();
  for (llvm::Function &function : *code)
    if (!function.isDeclaration())
      adjust(function);

  SmallString<0> file;
  llvm::raw_svector_ostream os(file);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, os, nullptr, fileType))
    return emitError(module->getLoc(), "LLVM cannot emit code for this target");
  passes.run(*code);
  if (isCancelled(module->getContext()))
    return failure();
  return std::string(file);
}
