//===- MachineCode.cpp - Compile and link CPU kernels ---------------------===//

#include "qtensor/Codegen/CPU/MachineCode.h"

#include "lld/Common/Driver.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/SubtargetFeature.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace mlir;
using namespace mlir::qtensor;

/// Kernels arrive tiled, vectorized and unrolled. LLVM's own passes for those,
/// and its reassociation, would only make a tile spill, so these just tidy up.
constexpr llvm::StringLiteral kCleanupPipeline =
    "always-inline,function(early-cse<memssa>,instcombine<no-verify-fixpoint>,"
    "simplifycfg,loop-mssa(loop-rotate,licm),gvn,"
    "instcombine<no-verify-fixpoint>,simplifycfg,adce)";

static std::unique_ptr<llvm::TargetMachine>
createTargetMachine(const Target &target) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  });
  llvm::Triple triple("x86_64-unknown-linux-gnu");
  std::string error;
  const llvm::Target *x86 = llvm::TargetRegistry::lookupTarget(triple, error);
  llvm::SubtargetFeatures features;
  for (StringRef feature : target.features)
    features.AddFeature(feature);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(x86->createTargetMachine(
      triple, "x86-64", features.getString(), options, llvm::Reloc::PIC_));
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

static FailureOr<std::string> emitFile(ModuleOp module, const Target &target,
                                       llvm::CodeGenFileType fileType) {
  OwningOpRef<ModuleOp> kernels = ModuleOp::create(module.getLoc());
  for (auto kernel : module.getOps<LLVM::LLVMFuncOp>())
    kernels->push_back(kernel.clone());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(*kernels, context, "qtensor");
  if (!code)
    return failure();

  std::unique_ptr<llvm::TargetMachine> machine = createTargetMachine(target);
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : *code)
    if (!function.isDeclaration())
      function.addFnAttr("tune-cpu", "generic");
  optimize(*code, *machine);

  SmallString<0> file;
  llvm::raw_svector_ostream os(file);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, os, nullptr, fileType))
    return emitError(module.getLoc(), "LLVM cannot emit code for this target");
  passes.run(*code);
  return std::string(file);
}

FailureOr<std::string> qtensor::emitAssembly(ModuleOp module,
                                             const Target &target) {
  return emitFile(module, target, llvm::CodeGenFileType::AssemblyFile);
}

/// lld works on files, so this goes through two temporary ones.
static llvm::Expected<std::string> link(StringRef object) {
  SmallString<128> objectPath, libraryPath;
  std::error_code error =
      llvm::sys::fs::createTemporaryFile("qtensor", "o", objectPath);
  llvm::FileRemover removeObject(objectPath);
  if (!error)
    error = llvm::sys::fs::createTemporaryFile("qtensor", "so", libraryPath);
  llvm::FileRemover removeLibrary(libraryPath);
  if (error)
    return llvm::createStringError("cannot create a temporary file: " +
                                   error.message());
  if (llvm::Error failure =
          llvm::writeToOutput(objectPath, [&](raw_ostream &os) {
            os << object;
            return llvm::Error::success();
          }))
    return failure;

  // lld keeps global state.
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  std::string messages;
  llvm::raw_string_ostream os(messages);
  if (lld::lldMain({"ld.lld", "-shared", "--no-undefined", "--strip-all",
                    "--threads=1", objectPath.c_str(), "-o",
                    libraryPath.c_str()},
                   os, os, {{lld::Gnu, &lld::elf::link}})
          .retCode != 0)
    return llvm::createStringError(messages);
  auto library = llvm::MemoryBuffer::getFile(libraryPath);
  if (!library)
    return llvm::errorCodeToError(library.getError());
  return (*library)->getBuffer().str();
}

FailureOr<std::string> qtensor::emitSharedLibrary(ModuleOp module,
                                                  const Target &target) {
  FailureOr<std::string> object =
      emitFile(module, target, llvm::CodeGenFileType::ObjectFile);
  if (failed(object))
    return failure();
  llvm::Expected<std::string> library = link(*object);
  if (!library)
    return emitError(module.getLoc())
           << "cannot link the kernels: " << toString(library.takeError());
  return *library;
}
