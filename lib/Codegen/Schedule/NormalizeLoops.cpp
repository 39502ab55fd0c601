//===- NormalizeLoops.cpp - Give each loop the form that we run -----------===//

#include "qtensor/Codegen/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_NORMALIZELOOPSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// The schedule decides where each tensor lives, so hints about that can go.
static void dropBufferizationHint(RewriterBase &rewriter, Operation *op) {
  if (auto write = dyn_cast<bufferization::MaterializeInDestinationOp>(op);
      write && write.getResult())
    rewriter.replaceOp(op, write.getSource());
  else if (auto alloc = dyn_cast<bufferization::AllocTensorOp>(op);
           alloc && alloc.getCopy())
    rewriter.replaceOp(op, alloc.getCopy());
}

/// Returns the carried tensor whose one element is the condition of `loop`.
static BlockArgument findFlag(scf::WhileOp loop) {
  auto test =
      loop.getConditionOp().getCondition().getDefiningOp<arith::TruncIOp>();
  auto read = test ? test.getIn().getDefiningOp<tensor::ExtractOp>() : nullptr;
  return read && llvm::is_contained(loop.getBeforeArguments(), read.getTensor())
             ? cast<BlockArgument>(read.getTensor())
             : nullptr;
}

/// Undoes what the canonicalizer does to a loop whose body does not read all
/// that it carries: makes the flag come first, and the test pass everything on.
static void passAllCarried(RewriterBase &rewriter, scf::WhileOp loop) {
  BlockArgument flag = findFlag(loop);
  SmallVector<Value> passed(loop.getConditionOp().getArgs());
  SmallVector<Value> carried(loop.getBeforeArguments());
  if (!flag || !llvm::all_of(passed, [&](Value value) {
        return llvm::is_contained(carried, value);
      }))
    return;
  llvm::erase(carried, flag);
  carried.insert(carried.begin(), flag);
  if (passed == carried && flag.getArgNumber() == 0)
    return;

  auto reorder = [&](ValueRange values) {
    return llvm::map_to_vector(carried, [&](Value argument) {
      return values[cast<BlockArgument>(argument).getArgNumber()];
    });
  };
  // Returns those of `values`, in the new order, that stand for `old` ones.
  auto pick = [&](ValueRange values, ValueRange old) {
    return llvm::map_to_vector(old, [&](Value value) {
      return values[llvm::find(carried, value) - carried.begin()];
    });
  };
  SmallVector<Value> initial = reorder(loop.getInits());
  loop.getYieldOp()->setOperands(reorder(loop.getYieldedValues()));
  loop.getConditionOp().getArgsMutable().assign(carried);
  rewriter.setInsertionPoint(loop);
  auto whole = scf::WhileOp::create(
      rewriter, loop.getLoc(), ValueRange(initial).getTypes(), initial,
      /*beforeBuilder=*/nullptr, /*afterBuilder=*/nullptr);
  SmallVector<Value> results = pick(whole.getResults(), passed);
  rewriter.mergeBlocks(loop.getAfterBody(), whole.getAfterBody(),
                       pick(whole.getAfterArguments(), passed));
  rewriter.mergeBlocks(
      loop.getBeforeBody(), whole.getBeforeBody(),
      pick(whole.getBeforeArguments(), loop.getBeforeArguments()));
  rewriter.replaceOp(loop, results);
}

namespace {
struct NormalizeLoops final
    : qtensor::impl::NormalizeLoopsPassBase<NormalizeLoops> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](Operation *op) {
      if (auto loop = dyn_cast<scf::WhileOp>(op))
        passAllCarried(rewriter, loop);
      else
        dropBufferizationHint(rewriter, op);
    });
  }
};
} // namespace
