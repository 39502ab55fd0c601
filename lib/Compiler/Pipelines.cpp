//===- Pipelines.cpp - The compiler's stages ------------------------------===//

#include "qtensor/Compiler/Pipelines.h"

#include "qtensor/Codegen/Passes.h"
#include "qtensor/Conversion/Passes.h"
#include "qtensor/Dialect/Exec/ExecOps.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace {
struct VerifyPlacement final : PassWrapper<VerifyPlacement, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(VerifyPlacement)

  StringRef getArgument() const override { return "qtensor-verify-placement"; }
  StringRef getDescription() const override {
    return "Refuse qtensor ops that passes on functions would not reach";
  }

  void runOnOperation() override {
    Operation *root = getOperation();
    auto visit = [&](Operation *op) -> WalkResult {
      if (isa<func::FuncOp>(op) && op->getParentOp() == root)
        return WalkResult::skip();
      if (!isa_and_present<QTensorDialect>(op->getDialect()))
        return WalkResult::advance();
      return op->emitOpError()
             << "must be in a func.func directly within the op that the "
                "pipeline runs on, which is a "
             << root->getName();
    };
    if (root->walk<WalkOrder::PreOrder>(visit).wasInterrupted())
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace

void qtensor::buildFrontEnd(OpPassManager &pm, Stage last,
                            FrontEndOptions options) {
  pm.addPass(std::make_unique<VerifyPlacement>());
  OpPassManager &functions = pm.nest<func::FuncOp>();
  if (last >= Stage::Checked) {
    functions.addPass(createInferNamesPass());
    functions.addPass(createResolveDimsPass());
    // Stacks fold before their parts can lose a per-channel eps, and siblings
    // merge once each has been checked under its own name.
    functions.addPass(createFoldStackPass());
    functions.addPass(createPropagateEpsPass());
    functions.addPass(createCheckEpsPass({options.strict}));
    functions.addPass(createCSEPass());
    functions.addPass(createFoldStackPass());
  }
  if (last >= Stage::Integer) {
    functions.addPass(createIntegerizePass({options.requantize}));
    functions.addPass(createCSEPass());
  }
  if (last >= Stage::Linalg) {
    functions.addPass(createConvertQTensorToLinalgPass());
    functions.addPass(createCSEPass());
  }
}

/// Forms kernels and plans their memory.
static void buildSchedule(OpPassManager &pm, StringRef target) {
  pm.addPass(createFormKernelsPass({target.str()}));
  pm.addPass(createFuseRowsPass({target.str()}));
  pm.addPass(createPlanArenaPass());
}

static void buildKernelCleanup(OpPassManager &pm) {
  pm.addNestedPass<func::FuncOp>(createCSEPass());
  pm.addPass(func::createDuplicateFunctionEliminationPass());
}

void qtensor::buildCPUBackEnd(OpPassManager &pm, StringRef target) {
  pm.addNestedPass<func::FuncOp>(createFuseElementwisePass());
  pm.addNestedPass<func::FuncOp>(createPairFactorsPass());
  pm.addNestedPass<func::FuncOp>(createSumInFloatsPass({target.str()}));
  buildSchedule(pm, target);
  pm.addPass(createCountWorkPass());
  pm.addPass(createGenerateCPUKernelsPass({target.str()}));
  buildKernelCleanup(pm);
}

void qtensor::buildCPULowering(OpPassManager &pm, StringRef target) {
  pm.addPass(createSelectCPUInstructionsPass({target.str()}));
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

void qtensor::buildCUDABackEnd(OpPassManager &pm, StringRef target) {
  pm.addNestedPass<func::FuncOp>(createFuseElementwisePass());
  buildSchedule(pm, target);
  pm.addPass(createGenerateCUDAKernelsPass({target.str()}));
  buildKernelCleanup(pm);
}

void qtensor::buildCUDALowering(OpPassManager &pm) {
  pm.addPass(createSelectCUDAInstructionsPass());
  pm.addNestedPass<func::FuncOp>(createCSEPass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertCUDAKernelsToNVVMPass());
  pm.addPass(createConvertNVVMToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

void qtensor::registerDialects(DialectRegistry &registry) {
  registry
      .insert<QTensorDialect, exec::ExecDialect, arith::ArithDialect,
              func::FuncDialect, linalg::LinalgDialect, LLVM::LLVMDialect,
              math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
              tensor::TensorDialect, vector::VectorDialect, gpu::GPUDialect,
              nvgpu::NVGPUDialect, NVVM::NVVMDialect, quant::QuantDialect>();
  registerNVVMDialectTranslation(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

namespace {
struct ToLinalgOptions : PassPipelineOptions<ToLinalgOptions> {
  Option<bool> strict{*this, "strict", llvm::cl::desc("See qtensor-check-eps")};
  Option<Requantize> requantize{*this, "requantize",
                                llvm::cl::desc("See qtensor-integerize"),
                                getRequantizeValues()};
};

struct BackEndOptions : PassPipelineOptions<BackEndOptions> {
  Option<Requantize> requantize{*this, "requantize",
                                llvm::cl::desc("See qtensor-integerize"),
                                getRequantizeValues()};
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The target, if not the best one")};
  Option<bool> toLLVM{*this, "to-llvm", llvm::cl::init(true),
                      llvm::cl::desc("Go on from vectors to the LLVM dialect")};

  StringRef getTarget(StringRef best) const {
    return target.empty() ? best : target;
  }
};
} // namespace

void qtensor::registerPassesAndPipelines() {
  registerQTensorPasses();
  registerConversionPasses();
  registerCodegenPasses();
  PassRegistration<VerifyPlacement>();
  registerCanonicalizerPass();
  registerCSEPass();
  func::registerDuplicateFunctionEliminationPass();

  PassPipelineRegistration<ToLinalgOptions>(
      "qtensor-to-linalg", "Check, integerize and lower qtensor ops to linalg",
      [](OpPassManager &pm, const ToLinalgOptions &options) {
        buildFrontEnd(pm, Stage::Linalg, {options.strict, options.requantize});
      });
  PassPipelineRegistration<BackEndOptions>(
      "qtensor-to-cpu", "Lower qtensor or linalg ops to a schedule of kernels",
      [](OpPassManager &pm, const BackEndOptions &options) {
        buildFrontEnd(pm, Stage::Linalg,
                      {/*strict=*/false, options.requantize});
        buildCPUBackEnd(pm, options.getTarget("cpu"));
        if (options.toLLVM)
          buildCPULowering(pm, options.getTarget("cpu"));
      });
  PassPipelineRegistration<BackEndOptions>(
      "qtensor-to-cuda",
      "Lower qtensor or linalg ops to a schedule of GPU kernels",
      [](OpPassManager &pm, const BackEndOptions &options) {
        buildFrontEnd(pm, Stage::Linalg,
                      {/*strict=*/false, options.requantize});
        buildCUDABackEnd(pm, options.getTarget("cuda"));
        if (options.toLLVM)
          buildCUDALowering(pm);
      });
}
