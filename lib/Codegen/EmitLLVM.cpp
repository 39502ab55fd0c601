//===- EmitLLVM.cpp - From the LLVM dialect to a file ---------------------===//

#include "EmitLLVM.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Kernels arrive tiled, vectorized and unrolled. LLVM's own passes for those,
/// and its reassociation, would only make a tile spill, so these just tidy up.
constexpr llvm::StringLiteral kCleanupPipeline =
    "always-inline,function(early-cse<memssa>,instcombine<no-verify-fixpoint>,"
    "simplifycfg,loop-mssa(loop-rotate,licm),gvn,"
    "instcombine<no-verify-fixpoint>,simplifycfg,adce)";

llvm::TargetOptions qtensor::getExactTargetOptions() {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return options;
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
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
qtensor::emitFile(ModuleOp module, llvm::TargetMachine &machine,
                  llvm::CodeGenFileType fileType,
                  function_ref<void(llvm::Function &)> adjust) {
  OwningOpRef<ModuleOp> kernels = ModuleOp::create(module.getLoc());
  for (Operation &op : *module.getBody())
    if (isa<LLVM::LLVMFuncOp, LLVM::GlobalOp>(op))
      kernels->push_back(op.clone());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(*kernels, context, "qtensor");
  if (!code)
    return failure();

  code->setTargetTriple(machine.getTargetTriple());
  code->setDataLayout(machine.createDataLayout());
  optimize(*code, machine);
  for (llvm::Function &function : *code)
    if (!function.isDeclaration())
      adjust(function);

  SmallString<0> file;
  llvm::raw_svector_ostream os(file);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, os, nullptr, fileType))
    return emitError(module.getLoc(), "LLVM cannot emit code for this target");
  passes.run(*code);
  return std::string(file);
}
