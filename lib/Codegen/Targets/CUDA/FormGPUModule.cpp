//===- FormGPUModule.cpp - Move kernels into a gpu.module -----------------===//

#include "CUDATarget.h"
#include "qtensor/Codegen/Targets/CUDA/Passes.h"
#include "qtensor/Dialect/Exec/ExecOps.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_FORMGPUMODULEPASS
#include "qtensor/Codegen/Targets/CUDA/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static void convertKernel(func::FuncOp function, RewriterBase &rewriter) {
  auto kernel =
      gpu::GPUFuncOp::create(rewriter, function.getLoc(), function.getName(),
                             function.getFunctionType());
  for (NamedAttribute attr : function->getDiscardableAttrs()) {
    if (attr.getName() ==
        gpu::GPUDialect::KnownBlockSizeAttrHelper::getNameStr())
      kernel.setKnownBlockSizeAttr(cast<DenseI32ArrayAttr>(attr.getValue()));
    else
      kernel->setAttr(attr.getName(), attr.getValue());
  }
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                  rewriter.getUnitAttr());
  kernel.getBody().takeBody(function.getBody());
  rewriter.eraseOp(function);
  kernel.walk([&](func::ReturnOp end) {
    rewriter.setInsertionPoint(end);
    rewriter.replaceOpWithNewOp<gpu::ReturnOp>(end, end.getOperands());
  });
}

/// Records the run-time sizes that `kernel` takes, but does not read.
static void noteIgnoredSymbols(exec::LaunchOp launch, gpu::GPUFuncOp kernel) {
  exec::GridAttr grid = launch.getGridAttr();
  if (!grid)
    return;
  uint64_t ignored = 0, bit = 1;
  for (BlockArgument argument : kernel.getArguments()) {
    if (!argument.getType().isIndex())
      continue;
    ignored |= argument.use_empty() ? bit : 0;
    bit <<= 1;
  }
  launch.setGridAttr(exec::GridAttr::get(
      grid.getContext(), grid.getItems(), grid.getItemsPerBlock(),
      grid.getRepeats(), grid.getThreads(), grid.getSharedBytes(),
      grid.getStartsEarly(), ignored));
}

namespace {
struct FormGPUModule final
    : qtensor::impl::FormGPUModulePassBase<FormGPUModule> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<exec::ScheduleOp> schedules = exec::getSchedules(module);
    if (schedules.empty())
      return signalPassFailure();
    IRRewriter rewriter(schedules.front());
    auto device =
        gpu::GPUModuleOp::create(rewriter, module.getLoc(), "kernels");
    for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
      rewriter.setInsertionPointToEnd(device.getBody());
      if (auto function = dyn_cast<func::FuncOp>(op))
        convertKernel(function, rewriter);
      else if (isa<memref::GlobalOp>(op))
        rewriter.moveOpBefore(&op, device.getBody(), device.getBody()->end());
    }
    SymbolTable kernels(device);
    for (exec::ScheduleOp schedule : schedules) {
      for (exec::LaunchOp launch : schedule.getLaunches()) {
        auto kernel = kernels.lookup<gpu::GPUFuncOp>(launch.getKernelName());
        if (kernel && kernel.getNumArguments() > kMaxParameters) {
          emitError(launch.getLoc())
              << "this needs a kernel of " << kernel.getNumArguments()
              << " buffers and sizes, but a GPU's can take " << kMaxParameters;
          return signalPassFailure();
        }
        if (kernel)
          noteIgnoredSymbols(launch, kernel);
        launch.setKernelAttr(
            SymbolRefAttr::get(device.getNameAttr(),
                               FlatSymbolRefAttr::get(launch.getKernelName())));
      }
    }
  }
};
} // namespace
