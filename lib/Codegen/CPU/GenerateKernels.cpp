//===- GenerateKernels.cpp - Loops over tiles, shared among threads -------===//

#include "../Tiles/RowReduction.h"
#include "../Tiles/SerialKernel.h"
#include "ChooseTiling.h"
#include "TileLoops.h"
#include "qtensor/Codegen/Passes.h"
#include "qtensor/Runtime/Format.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_GENERATECPUKERNELSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Emits a nest that has no plan, with its own body on vectors.
static void emitVectorTiles(const NestSite &site) {
  IndexBuilder &b = site.kernel.getBuilder();
  const LoopNest &nest = site.nest;
  Tiling tiling = chooseTiling(nest, site.core, site.kernel.worksByRows());
  TileOperands operands = site.passOperands(tiling);
  auto visitTile = [&](const TileVisit &visit) {
    forRows(site, tiling, visit, [&](ArrayRef<Point> rows) {
      if (isRowReduction(nest))
        return emitRowByVectors(b, nest, operands, rows.front());
      visit.forEachBlock(b, tiling, [&](Value block) {
        emitTile(b, nest, tiling, operands, rows, block);
      });
    });
  };
  forEachTile(site, tiling, countRowTiles(nest, tiling), visitTile);
}

static void emitNests(KernelRewriter &kernel, const CPUTarget &target,
                      Share share, PackedTables &tables) {
  for (const LoopNest &nest : kernel.getNests()) {
    NestSite site{kernel, nest, target.core, share, tables};
    if (const ContractionPlan *plan = kernel.getPlan(nest))
      target.emitContraction(site, *plan);
    else
      emitVectorTiles(site);
  }
}

static void generateKernel(KernelRewriter &kernel, const CPUTarget &target,
                           PackedTables &tables) {
  IndexBuilder &b = kernel.getBuilder();
  Share share{kernel.addArgument(), kernel.addArgument()};
  if (kernel.getSerialLoop())
    return emitSerialKernel(kernel,
                            [&](Size count, function_ref<void(Value)> body) {
                              share.forEach(b, b.size(count), body);
                            });
  if (!kernel.worksByRows())
    return emitNests(kernel, target, share, tables);

  // As in the arena, a dot may read a little past the end.
  int64_t bytes =
      kernel.getScratchBytes() + static_cast<int64_t>(qtm::kArenaOverread);
  kernel.setScratch(memref::AllocaOp::create(
      b, MemRefType::get({bytes}, b.getI8Type()),
      b.getI64IntegerAttr(KernelRewriter::kScratchAlignment)));
  share.forEach(b, b.size(kernel.countBlocks()), [&](Value number) {
    kernel.enterBlock(number);
    emitNests(kernel, target, {b.size(0), b.size(1)}, tables);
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
    PackedTables tables;
    auto generate = [&](KernelRewriter &kernel) {
      generateKernel(kernel, *machine, tables);
    };
    if (!machine ||
        failed(KernelRewriter::rewriteAll(
            module, *machine, /*hasStaticBuffers=*/false, generate)))
      signalPassFailure();
  }
};
} // namespace
