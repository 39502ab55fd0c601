//===- GenerateKernels.cpp - Choose the kind of each CUDA kernel ----------===//

#include "Threads.h"
#include "qtensor/Codegen/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_GENERATECUDAKERNELSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// A matmul decides the grid, or else the largest store does. The others, such
/// as the border of a padded tensor, make do with it.
static void generateCUDAKernel(KernelRewriter &kernel, const Target &target) {
  constexpr int64_t kPlainThreads = 128;
  IndexBuilder &b = kernel.getBuilder();
  b.promiseNoOverflow();
  ArrayRef<LoopNest> nests = kernel.getNests();
  exec::GridAttr grid;
  if (std::optional<MatmulPlan> plan = MatmulPlan::match(nests.front()))
    grid = emitMatmul(kernel, nests.consume_front(), *plan, target);
  else
    emitWaitForEarlierKernel(b, target);

  int64_t threads = grid ? grid.getThreads() : kPlainThreads;
  Size most;
  for (const LoopNest &nest : nests) {
    Size tiles = emitThreadTiles(kernel, nest, threads, target);
    most = tiles.getUpperBound() > most.getUpperBound() ? tiles : most;
  }
  if (!grid) {
    grid = b.getAttr<exec::GridAttr>(most, threads, /*repeats=*/1, threads,
                                     /*sharedBytes=*/0);
    // Left to itself, ptxas would rather spill than run fewer blocks at once.
    kernel.getKernel()->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                                b.getI32IntegerAttr(1));
  }
  kernel.getLaunch().setGridAttr(grid);
  kernel.getKernel()->setAttr(
      NVVM::NVVMDialect::getMaxntidAttrName(),
      b.getDenseI32ArrayAttr(static_cast<int32_t>(threads)));
}

namespace {
struct GenerateCUDAKernels final
    : qtensor::impl::GenerateCUDAKernelsPassBase<GenerateCUDAKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Target *machine = Target::lookUp(target, module.getLoc());
    if (machine && !machine->isCUDA())
      emitError(module.getLoc()) << machine->name << " is no CUDA target";
    if (!machine || !machine->isCUDA() ||
        failed(
            KernelRewriter::rewriteAll(module, *machine, generateCUDAKernel)))
      signalPassFailure();
  }
};
} // namespace
