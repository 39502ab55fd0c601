//===- GenerateKernels.cpp - Loops over tiles, shared among threads -------===//

#include "../Tiles/KernelRewriter.h"
#include "../Tiles/Packing.h"
#include "../Tiles/RowReduction.h"
#include "../Tiles/SerialKernel.h"
#include "ChooseTiling.h"
#include "Share.h"
#include "Winograd.h"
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

namespace {

/// Emits the loops that visit one thread's share of the tiles of a nest.
class NestEmitter {
public:
  NestEmitter(IndexBuilder &builder, const LoopNest &nest, const Tiling &tiling,
              const TileOperands &operands, Share share)
      : b(builder), nest(nest), tiling(tiling), operands(operands),
        share(share) {}

  void emit();

private:
  void forRows(Value group, Value tile,
               function_ref<void(ArrayRef<Point>)> body);
  void forStraightRows(ArrayRef<Point> rows,
                       function_ref<void(ArrayRef<Point>)> body);

  IndexBuilder &b;
  const LoopNest &nest;
  const Tiling &tiling;
  const TileOperands &operands;
  Share share;
};

} // namespace

/// If a run-time size is too short for `rows`, it goes one row at a time.
void NestEmitter::forStraightRows(ArrayRef<Point> rows,
                                  function_ref<void(ArrayRef<Point>)> body) {
  unsigned loop = tiling.rowLoops.back();
  Value length = b.size(nest.sizes[loop]);
  auto forEachRow = [&] {
    b.loop(b.size(0), length, [&](Value index) {
      Point row = rows.front();
      row[loop] = {index};
      body(row);
    });
  };
  b.when(b.isLess(length, b.size(tiling.rows)), forEachRow,
         [&] { body(rows); });
}

/// A run-time size may leave few rows, of which a whole tile would waste most.
void NestEmitter::forRows(Value group, Value tile,
                          function_ref<void(ArrayRef<Point>)> body) {
  constexpr int64_t kMinHalvedRows = 4;
  SmallVector<Point> rows = locateRows(b, nest, tiling, group, tile);
  if (!tiling.rowsWrap && tiling.rows > 1 &&
      !nest.sizes[tiling.rowLoops.back()].isStatic())
    return forStraightRows(rows, body);
  Size all = nest.getTripCount(tiling.rowLoops);
  if (all.isStatic() || !tiling.rowsWrap || tiling.rows < kMinHalvedRows ||
      all.getFactor() > tiling.rows || !tiling.numBlocks.isStatic())
    return body(rows);
  int64_t half = tiling.rows / 2;
  Value middle = b.add(b.mul(tile, b.size(tiling.rows)), b.size(half));
  b.when(
      b.isLess(middle, b.size(all)), [&] { body(rows); },
      [&] { body(ArrayRef(rows).take_front(half)); });
}

void NestEmitter::emit() {
  Value groups = b.size(nest.getTripCount(tiling.groupLoops));
  Value blocks = b.size(tiling.numBlocks);
  Value tiles = b.size(countRowTiles(nest, tiling));

  if (tiling.tilesPerChunk == 0) {
    share.forEach(b, b.mul(tiles, groups), [&](Value item) {
      forRows(b.rem(item, groups), b.div(item, groups),
              [&](ArrayRef<Point> rows) {
                if (isRowReduction(nest))
                  return emitRowByVectors(b, nest, operands, rows.front());
                b.loop(b.size(0), blocks, [&](Value block) {
                  emitTile(b, nest, tiling, operands, rows, block);
                });
              });
    });
    return;
  }

  // A panel is the weights of one block of one group. With a single chunk, as
  // in the last layers of a network, threads so split the weights among them.
  Value panels = b.mul(groups, blocks);
  Value fullChunk = b.min(b.size(tiling.tilesPerChunk), tiles);
  share.forEach(b, b.mul(tiles, panels), [&](Value item) {
    Value itemsPerChunk = b.mul(fullChunk, panels);
    Value firstTile = b.mul(b.div(item, itemsPerChunk), fullChunk);
    Value chunk = b.min(fullChunk, b.sub(tiles, firstTile));
    Value within = b.rem(item, itemsPerChunk);
    Value panel = b.div(within, chunk), tile = b.rem(within, chunk);
    TileOperands own = operands;
    if (const std::optional<DotPlan> &dot = tiling.dot;
        dot && operands.accesses[dot->weights].blockStride)
      own.prefetch = PanelPart::get(b, tile, chunk,
                                    tiling.paddedLanes * dot->getDepth() *
                                        dot->getStepsPerGroup());
    forRows(b.div(panel, blocks), b.add(firstTile, tile),
            [&](ArrayRef<Point> rows) {
              emitTile(b, nest, tiling, own, rows, b.rem(panel, blocks));
            });
  });
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

static void emitNests(KernelRewriter &kernel, const Target &target, Share share,
                      PackedTables &tables) {
  IndexBuilder &b = kernel.getBuilder();
  auto passPacked = [&](const PackedConstant &packed, Type elementType) {
    return Operand{
        kernel.pass(packed.value), elementType, /*offset=*/{}, packed.strides,
        packed.blockStride ? std::optional(packed.blockStride) : std::nullopt};
  };
  for (const LoopNest &nest : kernel.getNests()) {
    Tiling tiling = chooseTiling(nest, target, kernel.worksByRows());
    if (std::optional<WinogradPlan> plan =
            kernel.worksByRows() ? std::nullopt
                                 : planWinograd(nest, tiling, target)) {
      emitWinograd(kernel, nest, *plan, share);
      continue;
    }
    TileOperands operands;
    for (auto [index, access] : llvm::enumerate(nest.accesses)) {
      if (const PackedTable *table = tables.find(access)) {
        operands.accesses.push_back({kernel.pass(table->packed),
                                     access.elementType, access.offset,
                                     access.strides});
        operands.accesses.back().table = table;
        continue;
      }
      if (!access.constant || access.isGathered) {
        operands.accesses.push_back(kernel.pass(access));
        continue;
      }
      Packing packing = packConstant(nest, tiling, index);
      tables.record(nest, tiling, index, packing);
      const auto &[packed, extra, shortfall] = packing;
      operands.accesses.push_back(passPacked(packed, access.elementType));
      if (shortfall)
        operands.shortfall = passPacked(*shortfall, b.getI32Type());
      if (extra)
        operands.extraSteps = {passPacked(extra->firsts, b.getI64Type()),
                               kernel.pass(extra->offsets),
                               kernel.pass(extra->weights)};
    }
    NestEmitter(b, nest, tiling, operands, share).emit();
  }
}

static void generateKernel(KernelRewriter &kernel, const Target &target,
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

  void runOnOperation() override {
    const Target *machine = Target::lookUp(target, getOperation().getLoc());
    if (machine && machine->isCUDA())
      emitError(getOperation().getLoc())
          << machine->name << " is no CPU target";
    PackedTables tables;
    auto generate = [&](KernelRewriter &kernel, const Target &own) {
      generateKernel(kernel, own, tables);
    };
    if (!machine || machine->isCUDA() ||
        failed(KernelRewriter::rewriteAll(getOperation(), *machine, generate)))
      signalPassFailure();
  }
};
} // namespace
