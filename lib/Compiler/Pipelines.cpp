//===- Pipelines.cpp - The compiler's stages ------------------------------===//

#include "qtensor/Compiler/Pipelines.h"

#include "qtensor/Codegen/Passes.h"
#include "qtensor/Conversion/Passes.h"
#include "qtensor/Dialect/Exec/ExecOps.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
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
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Pipelines/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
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

void qtensor::buildFrontEnd(OpPassManager &pm, Stage last,
                            FrontEndOptions options) {
  if (last >= Stage::Checked) {
    pm.addPass(createInferNamesPass());
    pm.addPass(createResolveDimsPass());
  }
  pm.addPass(createRecognizeQuantizersPass());
  if (last >= Stage::Checked) {
    // Stacks fold before their parts can lose a per-channel eps, and siblings
    // merge once each has been checked under its own name.
    pm.addPass(createFoldStackPass());
    pm.addPass(createPropagateEpsPass());
    pm.addPass(createMoveScalesPass());
    pm.addPass(createHoistChecksPass());
    pm.addPass(createCheckEpsPass({options.strict}));
    pm.addPass(createCSEPass());
    pm.addPass(createFoldStackPass());
    pm.addPass(createMergeSiblingsPass());
  }
  if (last >= Stage::Integer) {
    pm.addPass(createFoldRangesPass());
    pm.addPass(createSplitZeroPointsPass());
    pm.addPass(createHoistQuantizersPass());
    pm.addPass(createIntegerizePass({options.requantize}));
    pm.addPass(createMergeEpiloguesPass());
    pm.addPass(createCSEPass());
  }
  if (last >= Stage::Linalg) {
    pm.addPass(createConvertQTensorToLinalgPass());
    pm.addPass(createCSEPass());
  }
}

/// Goes to linalg in the form that suits upstream's passes.
static void buildExport(OpPassManager &pm, FrontEndOptions options) {
  buildFrontEnd(pm, Stage::Linalg, options);
  pm.addPass(createFoldTransposesPass());
}

static void buildGPUExport(OpPassManager &pm) {
  bufferization::OneShotBufferizePassOptions bufferize;
  bufferize.bufferizeFunctionBoundaries = true;
  bufferize.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  pm.addPass(createLinalgElementwiseOpFusionPass());
  pm.addPass(bufferization::createOneShotBufferizePass(bufferize));
  bufferization::buildBufferDeallocationPipeline(pm, {});
  pm.addPass(createConvertBufferizationToMemRefPass());
  pm.addPass(createLaunchOnGPUPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createGpuKernelOutliningPass());
}

/// Brings linalg to the subset that the back ends take, with its epilogues
/// fused.
static void buildBackEndEntry(OpPassManager &pm) {
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(createNormalizeLoopsPass());
  functions.addPass(createLegalizeStoragePass());
  functions.addPass(createFuseElementwisePass());
  functions.addPass(createCheckSubsetPass());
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
  buildBackEndEntry(pm);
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
  buildBackEndEntry(pm);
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
              bufferization::BufferizationDialect, cf::ControlFlowDialect,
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
  registerCanonicalizerPass();
  registerCSEPass();
  func::registerDuplicateFunctionEliminationPass();

  PassPipelineRegistration<ToLinalgOptions>(
      "qtensor-to-linalg", "Check, integerize and lower qtensor ops to linalg",
      [](OpPassManager &pm, const ToLinalgOptions &options) {
        buildExport(pm, {options.strict, options.requantize});
      });
  PassPipelineRegistration<ToLinalgOptions>(
      "qtensor-to-gpu", "Lower qtensor or linalg ops to upstream's gpu dialect",
      [](OpPassManager &pm, const ToLinalgOptions &options) {
        buildExport(pm, {options.strict, options.requantize});
        buildGPUExport(pm);
      });
  PassPipelineRegistration<BackEndOptions>(
      "qtensor-to-cpu", "Lower qtensor or linalg ops to a schedule of kernels",
      [](OpPassManager &pm, const BackEndOptions &options) {
        pm.addPass(createFlattenModelPass());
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
        pm.addPass(createFlattenModelPass());
        buildFrontEnd(pm, Stage::Linalg,
                      {/*strict=*/false, options.requantize});
        buildCUDABackEnd(pm, options.getTarget("cuda"));
        if (options.toLLVM)
          buildCUDALowering(pm);
      });
}
