//===- GenerateKernels.cpp - Loops over tiles, shared among threads -------===//

#include "../KernelRewriter.h"
#include "../Packing.h"
#include "ChooseTiling.h"
#include "qtensor/Codegen/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_GENERATECPUKERNELSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {

/// Emits the loops that visit one thread's share of the tiles of a nest.
class NestEmitter {
public:
  NestEmitter(IndexBuilder &builder, const LoopNest &nest, const Tiling &tiling,
              const TileOperands &operands, Value thread, Value numThreads)
      : b(builder), nest(nest), tiling(tiling), operands(operands),
        thread(thread), numThreads(numThreads) {}

  void emit();

private:
  void forOwnShare(Value count, function_ref<void(Value)> body);

  IndexBuilder &b;
  const LoopNest &nest;
  const Tiling &tiling;
  const TileOperands &operands;
  Value thread;
  Value numThreads;
};

} // namespace

/// Each thread takes one stretch, so it tends to read what it wrote before.
void NestEmitter::forOwnShare(Value count, function_ref<void(Value)> body) {
  Value begin = b.div(b.mul(count, thread), numThreads);
  Value end = b.div(b.mul(count, b.add(thread, b.size(1))), numThreads);
  b.loop(begin, end, body);
}

void NestEmitter::emit() {
  Value groups = b.size(nest.getTripCount(tiling.groupLoops));
  Value blocks = b.size(tiling.numBlocks);
  Value tiles = countRowTiles(b, nest, tiling);
  if (tiling.tilesPerChunk == 0) {
    forOwnShare(b.mul(tiles, groups), [&](Value item) {
      SmallVector<Point> rows =
          locateRows(b, nest, tiling, b.rem(item, groups), b.div(item, groups));
      b.loop(b.size(0), blocks, [&](Value block) {
        emitTile(b, nest, tiling, operands, rows, block);
      });
    });
    return;
  }

  // A panel is the weights of one block of one group. With a single chunk, as
  // in the last layers of a network, threads so split the weights among them.
  Value panels = b.mul(groups, blocks);
  Value fullChunk = b.min(b.size(tiling.tilesPerChunk), tiles);
  forOwnShare(b.mul(tiles, panels), [&](Value item) {
    Value itemsPerChunk = b.mul(fullChunk, panels);
    Value firstTile = b.mul(b.div(item, itemsPerChunk), fullChunk);
    Value chunk = b.min(fullChunk, b.sub(tiles, firstTile));
    Value within = b.rem(item, itemsPerChunk);
    Value panel = b.div(within, chunk);
    SmallVector<Point> rows =
        locateRows(b, nest, tiling, b.div(panel, blocks),
                   b.add(firstTile, b.rem(within, chunk)));
    emitTile(b, nest, tiling, operands, rows, b.rem(panel, blocks));
  });
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

static void generateKernel(KernelRewriter &kernel, const Target &target) {
  IndexBuilder &b = kernel.getBuilder();
  Value thread = kernel.addArgument(), numThreads = kernel.addArgument();
  auto passPacked = [&](const PackedConstant &packed, Type elementType) {
    return Operand{kernel.pass(packed.value), elementType, /*offset=*/{},
                   packed.strides, packed.blockStride};
  };
  for (const LoopNest &nest : kernel.getNests()) {
    Tiling tiling = chooseTiling(nest, target);
    TileOperands operands;
    for (auto [index, access] : llvm::enumerate(nest.accesses)) {
      if (!access.constant || access.isGathered) {
        operands.accesses.push_back(kernel.pass(access));
        continue;
      }
      auto [packed, extra] = packConstant(nest, tiling, index);
      operands.accesses.push_back(passPacked(packed, access.elementType));
      if (extra)
        operands.extraSteps = {passPacked(extra->firsts, b.getI64Type()),
                               kernel.pass(extra->offsets),
                               kernel.pass(extra->weights)};
    }
    NestEmitter(b, nest, tiling, operands, thread, numThreads).emit();
  }
}

namespace {
struct GenerateCPUKernels final
    : qtensor::impl::GenerateCPUKernelsPassBase<GenerateCPUKernels> {
  using Base::Base;

  void runOnOperation() override {
    const Target *machine = Target::lookUp(target, getOperation().getLoc());
    if (machine && machine->isCUDA())
      emitError(getOperation().getLoc())
          << machine->name << " is no CPU target";
    if (!machine || machine->isCUDA() ||
        failed(KernelRewriter::rewriteAll(getOperation(), *machine,
                                          generateKernel)))
      signalPassFailure();
  }
};
} // namespace
