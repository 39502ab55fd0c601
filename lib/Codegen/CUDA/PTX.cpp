//===- PTX.cpp - Compile CUDA kernels -------------------------------------===//

#include "qtensor/Codegen/CUDA/PTX.h"

#include "../EmitLLVM.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qtensor;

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

FailureOr<std::string> qtensor::emitPTX(ModuleOp module, const Target &target) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  std::unique_ptr<llvm::TargetMachine> machine(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, target.chip, target.ptxVersion,
                                getExactTargetOptions(), /*RM=*/std::nullopt));
  return emitFile(module, *machine, llvm::CodeGenFileType::AssemblyFile,
                  avoidSignedByteCompares);
}
