//===- ObjectTarget.cpp - A small core that LLVM knows --------------------===//

#include "ObjectTarget.h"

#include "../../EmitLLVM.h"
#include "qtensor/Codegen/Targets/Micro/Passes.h"

#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace mlir;
using namespace mlir::qtensor;

void ObjectTarget::buildLowering(OpPassManager &pm) const {
  pm.addPass(createConvertScheduleToFuncPass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertFirmwareToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

namespace {
/// The largest frames. An entry calls kernels, and those call nothing.
struct Frames {
  uint64_t entry = 0;
  uint64_t kernel = 0;

  static void record(const llvm::DiagnosticInfo *diagnostic, void *frames) {
    if (const auto *size =
            dyn_cast<llvm::DiagnosticInfoStackSize>(diagnostic)) {
      auto *self = static_cast<Frames *>(frames);
      uint64_t &most =
          size->getFunction().hasLocalLinkage() ? self->kernel : self->entry;
      most = std::max(most, size->getStackSize());
    }
  }
};
} // namespace

/// An aligned load may have a longer offset, or be paired with the next.
static void inferAlignments(llvm::Function &function) {
  for (llvm::Instruction &instruction : llvm::instructions(function))
    if (llvm::Value *address = llvm::getLoadStorePointerOperand(&instruction))
      llvm::setLoadStoreAlignment(
          &instruction,
          std::max(llvm::getLoadStoreAlignment(&instruction),
                   llvm::getKnownAlignment(address, function.getDataLayout())));
}

FailureOr<FirmwareCode>
ObjectTarget::emit(ModuleOp module, llvm::CodeGenFileType fileType) const {
  initializeBackEnd();
  Frames frames;
  FailureOr<std::string> file =
      emitFile(module, *createMachine(*this, features, llvm::Reloc::Static),
               fileType, [&](llvm::Function &function) {
                 // Without this, Arm's tables would name a routine for
                 // unwinding.
                 function.setDoesNotThrow();
                 function.addFnAttr("warn-stack-size", "0");
                 function.getContext().setDiagnosticHandlerCallBack(
                     Frames::record, &frames);
                 inferAlignments(function);
                 adjustFunction(function);
               });
  if (failed(file))
    return failure();
  return FirmwareCode{.contents = std::move(*file),
                      .stackBytes =
                          static_cast<int64_t>(frames.entry + frames.kernel)};
}

FailureOr<std::string> ObjectTarget::emitAssembly(ModuleOp module) const {
  FailureOr<FirmwareCode> code =
      emit(module, llvm::CodeGenFileType::AssemblyFile);
  if (failed(code))
    return failure();
  return std::move(code->contents);
}

FailureOr<FirmwareCode> ObjectTarget::emitFirmware(ModuleOp module) const {
  FailureOr<FirmwareCode> code =
      emit(module, llvm::CodeGenFileType::ObjectFile);
  if (failed(code))
    return failure();
  std::unique_ptr<llvm::object::ObjectFile> object = llvm::cantFail(
      llvm::object::ObjectFile::createObjectFile({code->contents, name}));
  for (const llvm::object::SymbolRef &symbol : object->symbols())
    if (llvm::cantFail(symbol.getFlags()) &
        llvm::object::SymbolRef::SF_Undefined)
      return emitError(module.getLoc())
             << "on " << name << " this model would need the library function "
             << llvm::cantFail(symbol.getName());
  for (llvm::object::ELFSectionRef section : object->sections())
    if (section.getFlags() & llvm::ELF::SHF_ALLOC)
      code->flashBytes += static_cast<int64_t>(section.getSize());
  return code;
}
