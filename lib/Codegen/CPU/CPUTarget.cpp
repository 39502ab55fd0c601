//===- CPUTarget.cpp - What all CPU targets have in common ----------------===//

#include "CPUTarget.h"

#include "../EmitLLVM.h"
#include "../Tiles/Shuffles.h"
#include "ChooseTiling.h"
#include "DotKernel.h"
#include "Link.h"
#include "qtensor/Codegen/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/Func/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace mlir::qtensor;

bool CPUTarget::runsOnHost() const {
  static const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  return llvm::all_of(features,
                      [](StringRef feature) { return host.lookup(feature); });
}

llvm::Expected<double> CPUTarget::chooseTile(const LoopNest &nest,
                                             ContractionPlan &plan,
                                             bool isInBlock) const {
  return chooseRegisterTile(nest, plan, core, isInBlock);
}

bool CPUTarget::canFollow(const LoopNest &nest,
                          const ContractionPlan &plan) const {
  return plan.unit == plan.instruction->depth &&
         isRegisterTile(nest, plan, core);
}

void CPUTarget::emitContraction(const NestSite &site,
                                const ContractionPlan &plan) const {
  DotKernel(site, plan).emit();
}

Value CPUTarget::interleaveBytes(ImplicitLocOpBuilder &builder,
                                 ArrayRef<Value> vectors) const {
  SmallVector<Value, 4> four(vectors);
  four.resize(4, vectors.back());
  return interleaveVectors(builder, four);
}

//===----------------------------------------------------------------------===//
// Stages
//===----------------------------------------------------------------------===//

void CPUTarget::buildPreparation(OpPassManager &pm) const {
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(createPairFactorsPass());
  functions.addPass(createSumInFloatsPass({name.str()}));
}

void CPUTarget::buildKernels(OpPassManager &pm) const {
  pm.addPass(createCountWorkPass());
  pm.addPass(createGenerateCPUKernelsPass({name.str()}));
  pm.addNestedPass<func::FuncOp>(createCSEPass());
  pm.addPass(func::createDuplicateFunctionEliminationPass());
}

void CPUTarget::buildLowering(OpPassManager &pm) const {
  pm.addPass(createSelectCPUInstructionsPass({name.str()}));
  pm.addPass(createConvertVectorToLLVMPass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertMathToLLVMPass());
  pm.addPass(createFinalizeMemRefToLLVMConversionPass());
  pm.addPass(createConvertFuncToLLVMPass());
  pm.addPass(createArithToLLVMConversionPass());
  pm.addPass(createConvertControlFlowToLLVMPass());
  pm.addPass(createUBToLLVMConversionPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
  pm.addPass(createAddCPUEntryPointsPass());
}

void CPUTarget::adjustFunction(llvm::Function &function) const {
  function.addFnAttr("tune-cpu", "generic");
  // Scratch memory must not leap over the guard page of a small stack.
  function.addFnAttr("probe-stack", "inline-asm");
}

FailureOr<std::string> CPUTarget::emitAssembly(ModuleOp module) const {
  return emitFile(module, *createMachine(), llvm::CodeGenFileType::AssemblyFile,
                  [&](llvm::Function &function) { adjustFunction(function); });
}

FailureOr<std::string> CPUTarget::emitCode(ModuleOp module) const {
  FailureOr<std::string> object =
      emitFile(module, *createMachine(), llvm::CodeGenFileType::ObjectFile,
               [&](llvm::Function &function) { adjustFunction(function); });
  if (failed(object))
    return failure();
  llvm::Expected<std::string> library = linkSharedLibrary(*object);
  if (!library)
    return emitError(module.getLoc())
           << "cannot link the kernels: " << toString(library.takeError());
  return *library;
}
