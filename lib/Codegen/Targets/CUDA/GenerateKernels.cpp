//===- GenerateKernels.cpp - Choose the kind of each CUDA kernel ----------===//

#include "../../Tiles/SerialKernel.h"
#include "BlockMatmul.h"
#include "WarpMatmul.h"
#include "qtensor/Codegen/Targets/CUDA/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_GENERATECUDAKERNELSPASS
#include "qtensor/Codegen/Targets/CUDA/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Emits a nest that makes do with any grid. Returns the number of threads that
/// it has work for.
static Size emitNest(KernelRewriter &kernel, const LoopNest &nest,
                     int64_t threads, const Chip &chip) {
  const ContractionPlan *plan = kernel.getPlan(nest);
  return plan && plan->instruction->splitsFactors
             ? emitWarpTiles(kernel, nest, *plan, threads)
             : emitThreadTiles(kernel, nest, threads, chip);
}

/// Each block of threads takes a block of rows, with its scratch in shared
/// memory.
static exec::GridAttr emitByRows(KernelRewriter &kernel, const Chip &chip) {
  IndexBuilder &b = kernel.getBuilder();
  emitWaitForEarlierKernel(b, chip);
  if (kernel.getScratchBytes() != 0)
    kernel.setScratch(
        getSharedMemory(b, kernel.getKernel(), kernel.getScratchBytes()));
  Value number = emitBlockIndex(b);
  // A grid has one block even if there are no rows.
  b.when(b.isLess(number, b.size(kernel.countBlocks())), [&] {
    kernel.enterBlock(number);
    llvm::interleave(
        kernel.getNests(),
        [&](const LoopNest &nest) {
          emitNest(kernel, nest, kPlainThreads, chip);
        },
        [&] { gpu::BarrierOp::create(b); });
  });
  return b.getAttr<exec::GridAttr>(kernel.countBlocks(), /*itemsPerBlock=*/1,
                                   /*repeats=*/1, kPlainThreads,
                                   kernel.getScratchBytes(),
                                   chip.overlapsLaunches);
}

/// A matmul decides the grid, or else the largest store does. The others, such
/// as the border of a padded tensor, make do with it.
static exec::GridAttr emitByTiles(KernelRewriter &kernel, const Chip &chip) {
  IndexBuilder &b = kernel.getBuilder();
  ArrayRef<LoopNest> nests = kernel.getNests();
  exec::GridAttr grid;
  if (const ContractionPlan *plan = kernel.getPlan(nests.front());
      plan && !plan->instruction->splitsFactors)
    grid = emitMatmul(kernel, nests.consume_front(), *plan, chip);
  else if (std::optional<BlockLoops> loops = findBlockLoops(nests.front()))
    grid = emitBlockMatmul(kernel, nests.consume_front(), *loops, chip);
  else
    emitWaitForEarlierKernel(b, chip);

  int64_t threads = grid ? grid.getThreads() : kPlainThreads;
  Size most;
  for (const LoopNest &nest : nests) {
    Size tiles = emitNest(kernel, nest, threads, chip);
    most = tiles.getUpperBound() > most.getUpperBound() ? tiles : most;
  }
  return grid ? grid
              : b.getAttr<exec::GridAttr>(most, threads, /*repeats=*/1, threads,
                                          /*sharedBytes=*/0,
                                          chip.overlapsLaunches);
}

/// Each thread takes one item of a serial loop.
static exec::GridAttr emitByItems(KernelRewriter &kernel, const Chip &chip) {
  IndexBuilder &b = kernel.getBuilder();
  emitWaitForEarlierKernel(b, chip);
  Size items;
  emitSerialKernel(kernel, [&](Size count, function_ref<void(Value)> body) {
    items = count;
    forEachItem(kernel, count, kPlainThreads, body);
  });
  return b.getAttr<exec::GridAttr>(items, kPlainThreads, /*repeats=*/1,
                                   kPlainThreads, /*sharedBytes=*/0,
                                   chip.overlapsLaunches);
}

static void generateCUDAKernel(KernelRewriter &kernel, const Chip &chip) {
  IndexBuilder &b = kernel.getBuilder();
  b.promiseNoOverflow();
  // Left to itself, ptxas would rather spill than run fewer blocks at once. A
  // matmul asks for more.
  kernel.getKernel()->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                              b.getI32IntegerAttr(1));
  exec::GridAttr grid = kernel.getSerialLoop() ? emitByItems(kernel, chip)
                        : kernel.worksByRows() ? emitByRows(kernel, chip)
                                               : emitByTiles(kernel, chip);
  kernel.getLaunch().setGridAttr(grid);
  // Kernels that differ in nothing else must not be merged.
  kernel.getKernel()->setAttr(
      gpu::GPUDialect::KnownBlockSizeAttrHelper::getNameStr(),
      b.getDenseI32ArrayAttr({static_cast<int32_t>(grid.getThreads()), 1, 1}));
}

namespace {
struct GenerateCUDAKernels final
    : qtensor::impl::GenerateCUDAKernelsPassBase<GenerateCUDAKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const auto *machine = Target::lookUp<CUDATarget>(target, module.getLoc());
    auto generate = [&](KernelRewriter &kernel) {
      generateCUDAKernel(kernel, machine->chip);
    };
    if (!machine || failed(KernelRewriter::rewriteAll(
                        module, *machine, /*hasStaticBuffers=*/true, generate)))
      signalPassFailure();
  }
};
} // namespace
