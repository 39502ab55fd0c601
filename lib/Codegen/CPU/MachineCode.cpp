//===- MachineCode.cpp - Compile and link CPU kernels ---------------------===//

#include "qtensor/Codegen/CPU/MachineCode.h"

#include "../EmitLLVM.h"
#include "qtensor/Support/AtomicFile.h"

#include "lld/Common/Driver.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/SubtargetFeature.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace mlir;
using namespace mlir::qtensor;

static std::unique_ptr<llvm::TargetMachine>
createTargetMachine(const Target &target) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  llvm::Triple triple(target.isArm() ? "aarch64-unknown-linux-gnu"
                                     : "x86_64-unknown-linux-gnu");
  std::string error;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(triple, error);
  llvm::SubtargetFeatures features;
  for (StringRef feature : target.features)
    features.AddFeature(feature);
  // A tile's sums hide the latency, so LLVM need not split this dot.
  if (!target.isArm())
    features.AddFeature("fast-dpwssd");
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      triple, target.isArm() ? "generic" : "x86-64", features.getString(),
      getExactTargetOptions(), llvm::Reloc::PIC_));
}

/// LLVM 21 has a shortcut on AArch64 for storing three truncated bytes, which
/// is wrong if they had more than 32 bits. It leaves a volatile store alone.
static void protectThreeByteStores(llvm::Function &function) {
  auto *threeBytes = llvm::FixedVectorType::get(
      llvm::Type::getInt8Ty(function.getContext()), 3);
  for (llvm::Instruction &instruction : llvm::instructions(function))
    if (auto *store = dyn_cast<llvm::StoreInst>(&instruction);
        store && store->getValueOperand()->getType() == threeBytes)
      store->setVolatile(true);
}

static void prepareKernel(llvm::Function &function) {
  if (function.getParent()->getTargetTriple().isAArch64())
    protectThreeByteStores(function);
  function.addFnAttr("tune-cpu", "generic");
  // Scratch memory must not leap over the guard page of a small stack.
  function.addFnAttr("probe-stack", "inline-asm");
}

FailureOr<std::string> qtensor::emitAssembly(ModuleOp module,
                                             const Target &target) {
  return emitFile(module, *createTargetMachine(target),
                  llvm::CodeGenFileType::AssemblyFile, prepareKernel);
}

/// Like other compilers, this passes over a `TMPDIR` that cannot be written to.
static std::error_code createTemporaryFile(StringRef suffix,
                                           SmallVectorImpl<char> &path) {
  std::error_code error =
      llvm::sys::fs::createTemporaryFile("qtensor", suffix, path);
  for (const char *folder : {"/tmp", "/var/tmp", "/dev/shm"})
    if (error)
      error = llvm::sys::fs::createUniqueFile(
          Twine(folder) + "/qtensor-%%%%%%." + suffix, path);
  return error;
}

/// lld works on files, so this goes through two temporary ones.
static llvm::Expected<std::string> link(StringRef object) {
  SmallString<128> objectPath, libraryPath;
  std::error_code error = createTemporaryFile("o", objectPath);
  llvm::FileRemover removeObject(objectPath);
  if (!error)
    error = createTemporaryFile("so", libraryPath);
  llvm::FileRemover removeLibrary(libraryPath);
  if (error)
    return llvm::createStringError("cannot create a temporary file; set TMPDIR "
                                   "to a folder that can be written to: " +
                                   error.message());
  if (std::error_code failure =
          qtfile::writeAtomically(objectPath.c_str(), object))
    return llvm::createFileError(objectPath, failure);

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
      emitFile(module, *createTargetMachine(target),
               llvm::CodeGenFileType::ObjectFile, prepareKernel);
  if (failed(object))
    return failure();
  llvm::Expected<std::string> library = link(*object);
  if (!library)
    return emitError(module.getLoc())
           << "cannot link the kernels: " << toString(library.takeError());
  return *library;
}
