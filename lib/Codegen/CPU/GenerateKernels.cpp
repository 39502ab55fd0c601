//===- GenerateKernels.cpp - Loops over tiles, shared among threads -------===//

#include "../Tiles/RowReduction.h"
#include "../Tiles/SerialKernel.h"
#include "BlockKernel.h"
#include "ChooseTiling.h"
#include "DepthwiseKernel.h"
#include "RowPrefetch.h"
#include "qtensor/Codegen/Passes.h"
#include "qtensor/Runtime/Format.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_GENERATECPUKERNELSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static void emitRowReduction(const NestSite &site, const Tiling &tiling) {
  IndexBuilder &b = site.kernel.getBuilder();
  const LoopNest &nest = site.nest;
  // Steps along a row read constants as if no lanes ran across rows.
  TileOperands operands = site.passOperands(Tiling());
  auto visitTile = [&](const TileVisit &visit) {
    Point point = locateRows(b, nest, tiling, visit.group, visit.tile).front();
    visit.forEachBlock(b, tiling, [&](Value block) {
      emitRowsByVectors(site.kernel, nest, tiling, operands, point, block);
    });
  };
  forEachTile(site, tiling, countRowTiles(nest, tiling), visitTile);
}

static void emitUnplanned(const NestSite &site, const CPUTarget &target) {
  Tiling tiling = chooseTiling(site.nest, site.core, site.kernel.worksByRows());
  if (isRowReduction(site.nest))
    emitRowReduction(site, tiling);
  else if (suitsDepthwiseDots(site.nest, tiling, target))
    emitDepthwiseDots(site, tiling, target);
  else
    emitAllTiles(site, tiling, site.passOperands(tiling),
                 /*microKernel=*/nullptr);
}

static void emitNests(KernelRewriter &kernel, const CPUTarget &target,
                      Share share) {
  for (const LoopNest &nest : kernel.getNests()) {
    NestSite site{kernel, nest, target.core, share};
    if (const ContractionPlan *plan = kernel.getPlan(nest))
      target.emitContraction(site, *plan);
    else if (std::optional<BlockLoops> loops = findBlockLoops(nest))
      emitBlockKernel(site, *loops, target);
    else
      emitUnplanned(site, target);
  }
}

static void generateKernel(KernelRewriter &kernel, const CPUTarget &target) {
  IndexBuilder &b = kernel.getBuilder();
  Share share{kernel.addArgument(), kernel.addArgument()};
  if (kernel.getSerialLoop())
    return emitSerialKernel(kernel,
                            [&](Size count, function_ref<void(Value)> body) {
                              share.forEach(b, b.size(count), body);
                            });
  if (!kernel.worksByRows())
    return emitNests(kernel, target, share);

  // As in the arena, a dot may read a little past the end.
  int64_t bytes =
      kernel.getScratchBytes() + static_cast<int64_t>(qtm::kArenaOverread);
  kernel.setScratch(kernel.allocate(bytes, b.getI8Type()));
  share.forEach(b, b.size(kernel.countBlocks()), [&](Value number) {
    kernel.enterBlock(number);
    prefetchNextRows(kernel);
    emitNests(kernel, target, {b.size(0), b.size(1)});
  });
}

namespace {
struct GenerateCPUKernels final
    : qtensor::impl::GenerateCPUKernelsPassBase<GenerateCPUKernels> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    for (const Target *own : Target::getAll())
      if (own->name == target || own->runsOnHost())
        own->getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const auto *machine = Target::lookUp<CPUTarget>(target, module.getLoc());
    auto generate = [&](KernelRewriter &kernel) {
      generateKernel(kernel, *machine);
    };
    if (!machine ||
        failed(KernelRewriter::rewriteAll(
            module, *machine, /*hasStaticBuffers=*/false, generate)))
      signalPassFailure();
  }
};
} // namespace
