//===- LinalgToGPU.cpp - Launch each linalg op on a GPU -------------------===//

#include "qtensor/Conversion/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_LAUNCHONGPUPASS
#include "qtensor/Conversion/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Emits a launch whose threads share `count` items, and returns the loop over
/// the items of one thread.
static scf::ForOp emitItemLoop(RewriterBase &rewriter, Location loc,
                               Value count) {
  constexpr int64_t kThreads = 128, kMostBlocks = INT32_MAX;
  auto emitIndex = [&](int64_t value) -> Value {
    return rewriter.create<arith::ConstantIndexOp>(loc, value);
  };
  Value one = emitIndex(1), threads = emitIndex(kThreads);
  Value blocks = rewriter.createOrFold<arith::DivUIOp>(
      loc,
      rewriter.createOrFold<arith::AddIOp>(loc, count, emitIndex(kThreads - 1)),
      threads);
  // An empty tensor still needs a valid grid.
  blocks = rewriter.createOrFold<arith::MaxUIOp>(loc, blocks, one);
  blocks = rewriter.createOrFold<arith::MinUIOp>(loc, blocks,
                                                 emitIndex(kMostBlocks));
  auto launch =
      gpu::LaunchOp::create(rewriter, loc, blocks, one, one, threads, one, one);
  rewriter.setInsertionPointToEnd(&launch.getBody().front());
  rewriter.setInsertionPoint(gpu::TerminatorOp::create(rewriter, loc));
  Value first = arith::AddIOp::create(
      rewriter, loc,
      arith::MulIOp::create(rewriter, loc, launch.getBlockIds().x, threads),
      launch.getThreadIds().x);
  Value step =
      arith::MulIOp::create(rewriter, loc, launch.getGridSize().x, threads);
  return scf::ForOp::create(rewriter, loc, first, count, step);
}

/// Gives a thread to each iteration of the parallel loops of `op`. It runs the
/// reductions in order, so the result has the bits of a sequential run.
static LogicalResult launchPerElement(RewriterBase &rewriter,
                                      linalg::LinalgOp op) {
  Location loc = op.getLoc();
  rewriter.setInsertionPoint(op);
  SmallVector<unsigned> parallel;
  op.getParallelDims(parallel);
  SmallVector<Range> ranges = op.createLoopRanges(rewriter, loc);
  SmallVector<Value> sizes;
  Value count = rewriter.create<arith::ConstantIndexOp>(loc, 1);
  for (unsigned loop : parallel) {
    sizes.push_back(
        getValueOrCreateConstantIndexOp(rewriter, loc, ranges[loop].size));
    count = rewriter.createOrFold<arith::MulIOp>(loc, count, sizes.back());
  }

  scf::ForOp items = emitItemLoop(rewriter, loc, count);
  rewriter.moveOpBefore(op, items.getBody()->getTerminator());
  rewriter.setInsertionPoint(op);
  SmallVector<Value> indices(sizes.size());
  Value rest = items.getInductionVar();
  for (auto [index, size] : llvm::reverse(llvm::zip_equal(indices, sizes))) {
    index = arith::RemUIOp::create(rewriter, loc, rest, size);
    rest = arith::DivUIOp::create(rewriter, loc, rest, size);
  }
  FailureOr<linalg::LinalgLoops> loops = linalg::linalgOpToLoops(rewriter, op);
  if (failed(loops))
    return op.emitOpError("cannot be lowered to loops");
  rewriter.eraseOp(op);
  for (auto [position, index] : llvm::zip_equal(parallel, indices)) {
    auto loop = cast<scf::ForOp>((*loops)[position]);
    rewriter.eraseOp(loop.getBody()->getTerminator());
    rewriter.inlineBlockBefore(loop.getBody(), loop, index);
    rewriter.eraseOp(loop);
  }
  return success();
}

/// Returns managed memory, which both the host and the GPU can reach.
static Value emitManagedAlloc(RewriterBase &rewriter, Location loc,
                              MemRefType type, ValueRange sizes) {
  return gpu::AllocOp::create(rewriter, loc, type, /*asyncToken=*/Type(),
                              /*asyncDependencies=*/ValueRange(), sizes,
                              /*symbolOperands=*/ValueRange(),
                              /*hostShared=*/true)
      .getMemref();
}

/// Upstream lowers only the asynchronous form.
static void emitManagedDealloc(RewriterBase &rewriter, Location loc,
                               Value buffer) {
  Type token = rewriter.getType<gpu::AsyncTokenType>();
  Value started =
      gpu::WaitOp::create(rewriter, loc, token, ValueRange()).getAsyncToken();
  Value freed = gpu::DeallocOp::create(rewriter, loc, token, started, buffer)
                    .getAsyncToken();
  gpu::WaitOp::create(rewriter, loc, Type(), freed);
}

static void useManagedMemory(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (auto alloc = dyn_cast<memref::AllocOp>(op)) {
    rewriter.replaceOp(op,
                       emitManagedAlloc(rewriter, op->getLoc(), alloc.getType(),
                                        alloc.getDynamicSizes()));
  } else if (auto dealloc = dyn_cast<memref::DeallocOp>(op)) {
    emitManagedDealloc(rewriter, op->getLoc(), dealloc.getMemref());
    rewriter.eraseOp(op);
  }
}

/// A constant is in the host's memory, so a call works on a copy of it,
/// unless it must outlive the call.
static void copyConstants(RewriterBase &rewriter, func::FuncOp function,
                          SymbolTableCollection &symbols) {
  function.walk([&](memref::GetGlobalOp op) {
    if (!symbols.lookupNearestSymbolFrom<memref::GlobalOp>(op, op.getNameAttr())
             .getConstant() ||
        llvm::any_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>))
      return;
    rewriter.setInsertionPointToStart(&function.front());
    Operation *constant = rewriter.clone(*op);
    Value copy = emitManagedAlloc(rewriter, op.getLoc(), op.getType(), {});
    memref::CopyOp::create(rewriter, op.getLoc(), constant->getResult(0), copy);
    rewriter.replaceOp(op, copy);
    for (Block &block : function.getBody()) {
      if (!isa<func::ReturnOp>(block.back()))
        continue;
      rewriter.setInsertionPoint(&block.back());
      emitManagedDealloc(rewriter, constant->getLoc(), copy);
    }
  });
}

namespace {
struct LaunchOnGPU final : qtensor::impl::LaunchOnGPUPassBase<LaunchOnGPU> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    SymbolTableCollection symbols;
    SmallVector<linalg::LinalgOp> ops;
    getOperation().walk([&](func::FuncOp function) {
      function.walk([&](Operation *op) {
        if (op->getParentOfType<gpu::LaunchOp>())
          return;
        rewriter.setInsertionPoint(op);
        if (auto copy = dyn_cast<memref::CopyOp>(op);
            copy &&
            llvm::all_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>))
          op = rewriter.replaceOpWithNewOp<linalg::CopyOp>(op, copy.getSource(),
                                                           copy.getTarget());
        if (auto structured = dyn_cast<linalg::LinalgOp>(op))
          ops.push_back(structured);
        else
          useManagedMemory(rewriter, op);
      });
      copyConstants(rewriter, function, symbols);
    });
    for (linalg::LinalgOp op : ops) {
      if (!op.hasPureBufferSemantics()) {
        op.emitOpError("works on tensors; run one-shot-bufferize first");
        return signalPassFailure();
      }
      if (failed(launchPerElement(rewriter, op)))
        return signalPassFailure();
    }
  }
};
} // namespace
