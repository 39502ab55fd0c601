//===- GenerateKernels.cpp - Loops over tiles, shared among threads -------===//

#include "Packing.h"
#include "TileEmitter.h"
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
  Value countRowTiles();
  void delinearize(Value flat, ArrayRef<unsigned> loops, Point &point);
  SmallVector<Point> locateRows(Value group, Value tile);
  void forOwnShare(Value count, function_ref<void(Value)> body);

  IndexBuilder &b;
  const LoopNest &nest;
  const Tiling &tiling;
  const TileOperands &operands;
  Value thread;
  Value numThreads;
};

} // namespace

Value NestEmitter::countRowTiles() {
  if (tiling.rowsWrap || tiling.rowLoops.empty())
    return b.ceilDiv(b.size(nest.getTripCount(tiling.rowLoops)), tiling.rows);
  return b.mul(
      b.size(nest.getTripCount(ArrayRef(tiling.rowLoops).drop_back())),
      b.ceilDiv(b.size(nest.sizes[tiling.rowLoops.back()]), tiling.rows));
}

void NestEmitter::delinearize(Value flat, ArrayRef<unsigned> loops,
                              Point &point) {
  for (unsigned loop : llvm::reverse(loops)) {
    Value size = b.size(nest.sizes[loop]);
    point[loop] = {loop == loops.front() ? flat : b.rem(flat, size)};
    flat = b.div(flat, size);
  }
}

SmallVector<Point> NestEmitter::locateRows(Value group, Value tile) {
  Point shared(nest.sizes.size());
  delinearize(group, tiling.groupLoops, shared);
  ArrayRef<unsigned> loops = tiling.rowLoops;
  if (loops.empty())
    return {shared};

  Value rowCount = b.size(tiling.rows);
  SmallVector<Point> rows(tiling.rows, shared);
  if (tiling.rowsWrap) {
    // Rows past the end repeat the last one.
    Value last = b.sub(b.size(nest.getTripCount(loops)), b.size(1));
    for (auto [index, row] : llvm::enumerate(rows)) {
      Value flat =
          b.add(b.mul(tile, rowCount), b.size(static_cast<int64_t>(index)));
      delinearize(b.min(flat, last), loops, row);
    }
    return rows;
  }

  Value length = b.size(nest.sizes[loops.back()]);
  Value tilesAlong = b.ceilDiv(length, tiling.rows);
  Value start =
      b.min(b.mul(b.rem(tile, tilesAlong), rowCount), b.sub(length, rowCount));
  delinearize(b.div(tile, tilesAlong), loops.drop_back(), shared);
  for (auto [index, row] : llvm::enumerate(rows)) {
    row = shared;
    row[loops.back()] = {start, static_cast<int64_t>(index)};
  }
  return rows;
}

/// Each thread takes one stretch, so it tends to read what it wrote before.
void NestEmitter::forOwnShare(Value count, function_ref<void(Value)> body) {
  Value begin = b.div(b.mul(count, thread), numThreads);
  Value end = b.div(b.mul(count, b.add(thread, b.size(1))), numThreads);
  b.loop(begin, end, body);
}

void NestEmitter::emit() {
  Value groups = b.size(nest.getTripCount(tiling.groupLoops));
  Value blocks = b.size(tiling.numBlocks);
  Value tiles = countRowTiles();
  if (tiling.tilesPerChunk == 0) {
    forOwnShare(b.mul(tiles, groups), [&](Value item) {
      SmallVector<Point> rows =
          locateRows(b.rem(item, groups), b.div(item, groups));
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
    SmallVector<Point> rows = locateRows(
        b.div(panel, blocks), b.add(firstTile, b.rem(within, chunk)));
    emitTile(b, nest, tiling, operands, rows, b.rem(panel, blocks));
  });
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

/// Replaces the body of `kernel`, and the constants that `launch` passes it.
static LogicalResult generateKernel(func::FuncOp kernel, exec::LaunchOp launch,
                                    ArrayRef<SymbolAttr> symbols,
                                    const Target &target) {
  Location loc = kernel.getLoc();
  auto getPassed = [&](Value argument) {
    return launch.getBuffers()[cast<BlockArgument>(argument).getArgNumber()];
  };
  auto getConstant = [&](Value argument) {
    auto constant = getPassed(argument).getDefiningOp<exec::ConstantOp>();
    return constant ? constant.getValue() : ElementsAttr();
  };

  Block &tensorBody = kernel.front();
  Block *body = kernel.addBlock();
  Type indexType = IndexType::get(kernel.getContext());
  DenseMap<SymbolAttr, Value> symbolValues;
  for (SymbolAttr symbol : symbols)
    symbolValues[symbol] = body->addArgument(indexType, loc);
  Value thread = body->addArgument(indexType, loc);
  Value numThreads = body->addArgument(indexType, loc);
  IndexBuilder b(loc, body, std::move(symbolValues));

  SmallVector<Value> buffers;
  auto viewAs = [&](Value buffer, Type storageType) -> Value {
    unsigned position = llvm::find(buffers, buffer) - buffers.begin();
    if (position == buffers.size()) {
      buffers.push_back(buffer);
      body->insertArgument(position, buffer.getType(), loc);
    }
    Value bytes = body->getArgument(position);
    Value count = b.div(memref::DimOp::create(b, bytes, b.size(0)),
                        b.size(getByteWidth(storageType)));
    return memref::ViewOp::create(
        b, MemRefType::get({ShapedType::kDynamic}, storageType), bytes,
        b.size(0), count);
  };

  OpBuilder scheduleBuilder(launch);
  auto pass = [&](ElementsAttr value) {
    return viewAs(exec::ConstantOp::create(scheduleBuilder, loc, value),
                  value.getElementType());
  };
  auto passPacked = [&](const PackedConstant &packed, Type elementType) {
    return Operand{pass(packed.value), elementType, /*offset=*/{},
                   packed.strides, packed.blockStride};
  };

  for (exec::StoreOp store : tensorBody.getOps<exec::StoreOp>()) {
    FailureOr<LoopNest> nest = LoopNest::build(store, getConstant);
    if (failed(nest))
      return failure();
    Tiling tiling = Tiling::choose(*nest, target);
    TileOperands operands;
    for (auto [index, access] : llvm::enumerate(nest->accesses)) {
      if (!access.constant || access.isGathered) {
        operands.accesses.push_back(
            {viewAs(getPassed(access.buffer), access.storageType),
             access.elementType, access.offset, access.strides, std::nullopt});
        continue;
      }
      auto [packed, extra] = packConstant(*nest, tiling, index);
      operands.accesses.push_back(passPacked(packed, access.elementType));
      if (extra)
        operands.extraSteps = {passPacked(extra->firsts, b.getI64Type()),
                               pass(extra->offsets), pass(extra->weights)};
    }
    NestEmitter(b, *nest, tiling, operands, thread, numThreads).emit();
  }
  func::ReturnOp::create(b);

  launch.getBuffersMutable().assign(buffers);
  kernel.setType(b.getFunctionType(body->getArgumentTypes(), {}));
  tensorBody.erase();
  return success();
}

/// Checks that `kernel` is as `qtensor-form-kernels` leaves one.
static LogicalResult verifyKernel(func::FuncOp kernel, exec::LaunchOp launch) {
  if (!kernel || !kernel.getBody().hasOneBlock() ||
      !llvm::equal(kernel.getArgumentTypes(), launch.getBuffers().getTypes()) ||
      kernel.getOps<exec::StoreOp>().empty())
    return launch.emitOpError("must be the only launch of a kernel that takes "
                              "its buffers, and stores tensors to them");
  return success();
}

namespace {
struct GenerateCPUKernels final
    : qtensor::impl::GenerateCPUKernelsPassBase<GenerateCPUKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    exec::ScheduleOp schedule = exec::getSchedule(module);
    const Target *machine = Target::lookUp(target, module.getLoc());
    if (!schedule || !machine)
      return signalPassFailure();

    SymbolTable kernels(module);
    SmallVector<SymbolAttr> symbols = schedule.getSymbols();
    for (exec::LaunchOp launch : schedule.getLaunches()) {
      auto kernel = kernels.lookup<func::FuncOp>(launch.getKernel());
      if (failed(verifyKernel(kernel, launch)) ||
          failed(generateKernel(kernel, launch, symbols, *machine)))
        return signalPassFailure();
    }
    schedule.walk([](exec::ConstantOp constant) {
      if (constant->use_empty())
        constant.erase();
    });
  }
};
} // namespace
