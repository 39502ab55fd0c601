//===- ConvertToNVVM.cpp - Lower CUDA kernels to LLVM and NVVM ------------===//

#include "qtensor/Codegen/Targets/CUDA/Passes.h"
#include "qtensor/Dialect/Exec/ExecOps.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_CONVERTCUDAKERNELSTONVVMPASS
#include "qtensor/Codegen/Targets/CUDA/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Whether every index fits in 32 bits, with room for a grid's last stride.
static bool hasSmallIndices(ModuleOp module, gpu::GPUModuleOp device) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  for (auto kernel : device.getOps<gpu::GPUFuncOp>())
    for (Type type : kernel.getArgumentTypes())
      if (auto buffer = dyn_cast<MemRefType>(type);
          buffer &&
          (!buffer.hasStaticShape() || buffer.getNumElements() > kLimit))
        return false;
  // Short rows may have more threads than bytes.
  auto refuseLarge = [](exec::LaunchOp launch) -> WalkResult {
    return success(!launch.getGrid() ||
                   launch.getGrid()->getItems().getUpperBound() <= kLimit);
  };
  return !module.walk(refuseLarge).wasInterrupted();
}

/// The runtime passes sizes as 64 bits, whatever the width of an index.
static void widenSizes(gpu::GPUFuncOp kernel) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front());
  for (BlockArgument argument : kernel.getArguments()) {
    if (!argument.getType().isIndex())
      continue;
    argument.setType(b.getI64Type());
    auto index = arith::IndexCastOp::create(b, b.getIndexType(), argument);
    argument.replaceAllUsesExcept(index, index);
  }
  kernel.setType(b.getFunctionType(kernel.front().getArgumentTypes(), {}));
}

namespace {
/// Upstream lowers this to LLVM's own intrinsic, which NVPTX drops. LLVM 21
/// selects `nvvm.prefetch` only from sm_90 on, though every GPU has it.
struct PrefetchToPTX final : ConvertOpToLLVMPattern<memref::PrefetchOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(memref::PrefetchOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Value address =
        getStridedElementPtr(rewriter, op.getLoc(), op.getMemRefType(),
                             adaptor.getMemref(), adaptor.getIndices());
    LLVM::InlineAsmOp::create(
        rewriter, op.getLoc(), TypeRange(), address, "prefetch.L2 [$0];",
        /*constraints=*/"l", /*has_side_effects=*/true,
        /*is_align_stack=*/false, LLVM::TailCallKind::None,
        /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr);
    rewriter.eraseOp(op);
    return success();
  }
};

struct ConvertCUDAKernelsToNVVM final
    : qtensor::impl::ConvertCUDAKernelsToNVVMPassBase<
          ConvertCUDAKernelsToNVVM> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto devices = module.getOps<gpu::GPUModuleOp>();
    if (!llvm::hasSingleElement(devices)) {
      emitError(module.getLoc(),
                "expected one gpu.module; run qtensor-form-gpu-module first");
      return signalPassFailure();
    }
    gpu::GPUModuleOp device = *devices.begin();
    llvm::for_each(device.getOps<gpu::GPUFuncOp>(), widenSizes);

    MLIRContext *context = &getContext();
    LowerToLLVMOptions options(context);
    options.useBarePtrCallConv = true;
    options.overrideIndexBitwidth(hasSmallIndices(module, device) ? 32 : 64);
    LLVMTypeConverter converter(context, options);
    converter.addConversion([&](nvgpu::DeviceAsyncTokenType) {
      return IntegerType::get(context, 32);
    });
    RewritePatternSet patterns(context);
    arith::populateCeilFloorDivExpandOpsPatterns(patterns);
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
    populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
    populateMathToLLVMConversionPatterns(converter, patterns);
    populateNVGPUToNVVMConversionPatterns(converter, patterns);
    populateVectorToLLVMConversionPatterns(converter, patterns,
                                           /*reassociateFPReductions=*/false,
                                           /*force32BitVectorIndices=*/false,
                                           /*useVectorAlignment=*/true);
    vector::populateVectorBroadcastLoweringPatterns(patterns);
    ub::populateUBToLLVMConversionPatterns(converter, patterns);
    patterns.add<PrefetchToPTX>(converter, /*benefit=*/2);
    // These include calls of libdevice, which must lose to the intrinsics.
    populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/0);

    LLVMConversionTarget legal(*context);
    legal.addLegalDialect<NVVM::NVVMDialect>();
    if (failed(applyPartialConversion(device, legal, std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
