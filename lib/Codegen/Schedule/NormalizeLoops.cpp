//===- NormalizeLoops.cpp - Give each loop the form that we run -----------===//

#include "../Subset/Subset.h"
#include "qtensor/Codegen/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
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

/// Each target would use these flags in its own way. All that they share is a
/// meaning for `reassoc` on the sum of a reduction.
static void dropFastMathFlags(arith::ArithFastMathInterface op) {
  arith::FastMathFlagsAttr flags = op.getFastMathFlagsAttr();
  if (!flags)
    return;
  bool maySumInParts =
      isa<arith::AddFOp>(op) && isa<linalg::LinalgOp>(op->getParentOp());
  auto kept = maySumInParts ? flags.getValue() & arith::FastMathFlags::reassoc
                            : arith::FastMathFlags::none;
  op->setAttr(op.getFastMathAttrName(),
              arith::FastMathFlagsAttr::get(op.getContext(), kept));
}

/// A schedule tests a whole byte, and `arith.trunci` only its lowest bit. So a
/// loop with that test gets one more tensor to carry, which has that bit alone.
static void carryLowestBit(RewriterBase &rewriter, scf::WhileOp loop) {
  auto test =
      loop.getConditionOp().getCondition().getDefiningOp<arith::TruncIOp>();
  auto read = test ? test.getIn().getDefiningOp<tensor::ExtractOp>() : nullptr;
  if (!read || !read.getIndices().empty() ||
      !llvm::is_contained(loop.getBeforeArguments(), read.getTensor()))
    return;
  Location loc = test.getLoc();
  auto type = RankedTensorType::get({}, rewriter.getI8Type());
  auto appendBit = [&](Operation *user, Value flag) {
    rewriter.setInsertionPoint(user);
    Value empty = tensor::EmptyOp::create(rewriter, loc, type, ValueRange());
    auto map = linalg::MapOp::create(
        rewriter, loc, flag, empty,
        [&](OpBuilder &b, Location, ValueRange bytes) {
          Value bit = arith::TruncIOp::create(b, loc, b.getI1Type(), bytes[0]);
          bit = arith::ExtUIOp::create(b, loc, b.getI8Type(), bit);
          linalg::YieldOp::create(b, loc, bit);
        });
    user->insertOperands(user->getNumOperands(), map->getResults());
  };
  unsigned position = cast<BlockArgument>(read.getTensor()).getArgNumber();
  appendBit(loop, loop.getInits()[position]);
  appendBit(loop.getYieldOp(), loop.getYieldedValues()[position]);

  rewriter.setInsertionPoint(test);
  Value byte = tensor::ExtractOp::create(
      rewriter, loc, loop.getBeforeBody()->addArgument(type, loc),
      ValueRange());
  Value zero =
      arith::ConstantOp::create(rewriter, loc, rewriter.getI8IntegerAttr(0));
  rewriter.replaceOpWithNewOp<arith::CmpIOp>(test, arith::CmpIPredicate::ne,
                                             byte, zero);
  if (read->use_empty())
    rewriter.eraseOp(read);
}

/// Undoes what the canonicalizer does to a loop whose body does not read all
/// that it carries: makes the flag come first, and the test pass everything on.
static void passAllCarried(RewriterBase &rewriter, scf::WhileOp loop) {
  BlockArgument flag = findLoopFlag(loop);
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
      if (auto loop = dyn_cast<scf::WhileOp>(op)) {
        carryLowestBit(rewriter, loop);
        passAllCarried(rewriter, loop);
      } else if (auto real = dyn_cast<arith::ArithFastMathInterface>(op)) {
        dropFastMathFlags(real);
      } else {
        dropBufferizationHint(rewriter, op);
      }
    });
  }
};
} // namespace
