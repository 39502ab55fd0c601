//===- Pipelines.cpp - The compiler's stages ------------------------------===//

#include "qtensor/Compiler/Pipelines.h"

#include "qtensor/Codegen/Passes.h"
#include "qtensor/Conversion/Passes.h"
#include "qtensor/Dialect/Exec/ExecOps.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Pipelines/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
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
    if (options.codes)
      pm.addPass(createEncodeInputsPass());
    pm.addPass(createPropagateEpsPass());
    pm.addPass(createMoveScalesPass());
    pm.addPass(createSplitBlocksPass());
    pm.addPass(createHoistChecksPass());
    pm.addPass(createCheckEpsPass({options.strict}));
    pm.addPass(createCSEPass());
    pm.addPass(createFoldStackPass());
    pm.addPass(createMergeSiblingsPass());
  }
  if (last >= Stage::Integer)
    buildIntegerConversion(pm, options);
  if (last >= Stage::Linalg)
    buildLinalgConversion(pm);
}

void qtensor::buildIntegerConversion(OpPassManager &pm,
                                     FrontEndOptions options) {
  pm.addPass(createFoldRangesPass());
  pm.addPass(createSplitZeroPointsPass());
  pm.addPass(createHoistQuantizersPass());
  pm.addPass(createIntegerizePass({options.requantize, options.codes}));
  pm.addPass(createMergeEpiloguesPass());
  pm.addPass(createCSEPass());
}

void qtensor::buildLinalgConversion(OpPassManager &pm) {
  pm.addPass(createHoistSlicesPass());
  pm.addPass(createConvertQTensorToLinalgPass());
  pm.addPass(createCSEPass());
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

void qtensor::buildSchedule(OpPassManager &pm, const Target &target) {
  buildBackEndEntry(pm);
  target.buildPreparation(pm);
  pm.addPass(createFormKernelsPass({target.name.str()}));
  // Firmware has no cache to stay in, and plans its arena around its tiles.
  if (!target.isFirmware()) {
    pm.addPass(createFuseRowsPass({target.name.str()}));
    pm.addPass(createPlanArenaPass());
  }
  pm.addPass(createPlanContractionsPass({target.name.str()}));
}

void qtensor::registerDialects(DialectRegistry &registry) {
  registry.insert<QTensorDialect, exec::ExecDialect, arith::ArithDialect,
                  bufferization::BufferizationDialect, cf::ControlFlowDialect,
                  func::FuncDialect, linalg::LinalgDialect, LLVM::LLVMDialect,
                  math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
                  tensor::TensorDialect, vector::VectorDialect, gpu::GPUDialect,
                  quant::QuantDialect>();
  registerTargetDialects(registry);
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
  Option<bool> toLLVM{
      *this, "to-llvm", llvm::cl::init(true),
      llvm::cl::desc("Go on from loops to the LLVM dialect, or EmitC")};
};
} // namespace

using ErrorHandler = function_ref<LogicalResult(const Twine &)>;

static LogicalResult buildBackEnd(OpPassManager &pm, StringRef family,
                                  StringRef text, ErrorHandler refuse) {
  BackEndOptions options;
  if (failed(options.parseFromString(text)))
    return failure();
  llvm::Expected<const Target *> found =
      Target::findIn(family, options.target.empty() ? family : options.target);
  if (!found)
    return refuse(toString(found.takeError()));
  const Target &target = **found;
  pm.addPass(createFlattenModelPass());
  buildFrontEnd(
      pm, Stage::Linalg,
      {/*strict=*/false, options.requantize, /*codes=*/target.isFirmware()});
  buildSchedule(pm, target);
  target.buildKernels(pm);
  if (options.toLLVM)
    target.buildLowering(pm);
  return success();
}

static void registerBackEnd(StringRef family) {
  registerPassPipeline(
      ("qtensor-to-" + family).str(),
      "Lower qtensor or linalg ops to a schedule of " + family.upper() +
          " kernels",
      [family](OpPassManager &pm, StringRef text, ErrorHandler refuse) {
        return buildBackEnd(pm, family, text, refuse);
      },
      [](function_ref<void(const mlir::detail::PassOptions &)> visit) {
        visit(BackEndOptions());
      });
}

void qtensor::registerPassesAndPipelines() {
  registerQTensorPasses();
  registerConversionPasses();
  registerCodegenPasses();
  registerTargetPasses();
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
  SetVector<StringRef> families;
  for (const Target *target : Target::getAll())
    if (families.insert(target->getFamily()))
      registerBackEnd(target->getFamily());
}
