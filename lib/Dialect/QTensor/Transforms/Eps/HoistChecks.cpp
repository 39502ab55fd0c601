//===- HoistChecks.cpp - Move run-time checks out of loops ----------------===//
//
// A run reads the flags of its checks at its end, so a loop carries one flag
// for each message.
//
//===----------------------------------------------------------------------===//

#include "GridBuilder.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_HOISTCHECKSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Returns whether any of `flags` is set, with no axes.
static Value emitAny(GridBuilder &b, Value flags) {
  QTensorType type = getTensorType(flags);
  if (type.hasCodes())
    flags = b.emit<DequantizeOp>(flags);
  if (type.getRank() != 0) {
    // Unlike a maximum, a sum is also defined for an empty axis.
    flags = b.emit<ReduceOp>(PoolKind::Sum, flags,
                             llvm::to_vector(llvm::seq(type.getRank())));
    flags = GridBuilder::infer(b.reshape(flags, {}));
  }
  return b.isAbove(flags, b.number(flags, 0));
}

static void moveChecksOutOf(WhileOp loop) {
  YieldOp yield = loop.getYield();
  GridBuilder inside(yield);
  llvm::MapVector<StringAttr, Value> failures;
  for (FailIfOp check :
       llvm::make_early_inc_range(loop.getBody()->getOps<FailIfOp>())) {
    if (check.canFail()) {
      Value fails = emitAny(inside, check.getFlags());
      Value &all = failures[check.getMessageAttr()];
      all = all ? inside.emit<MaximumOp>(all, fails) : fails;
    }
    check.erase();
  }
  if (failures.empty())
    return;

  Value goesOn = yield.getCondition();
  if (getTensorType(goesOn).hasCodes())
    goesOn = inside.emit<DequantizeOp>(goesOn);
  auto flagType = QTensorType::get(
      {}, Float32Type::get(loop.getContext()),
      Grid::get(EpsAttr::getPerTensor(loop.getContext(), 1), {0, 1}));
  SmallVector<Value> initial(loop.getInitial());
  for (Value fails : llvm::make_second_range(failures)) {
    goesOn = inside.emit<SelectOp>(fails, inside.number(fails, 0), goesOn);
    initial.push_back(GridBuilder(loop).number(fails, 0));
    loop.getBody()->addArgument(flagType, loop.getLoc());
    yield.getNextMutable().append(fails);
  }
  yield.getConditionMutable().assign(goesOn);

  OpBuilder builder(loop);
  auto checked = WhileOp::create(builder, loop.getLoc(),
                                 loop.getBody()->getArgumentTypes(),
                                 loop.getCondition(), initial);
  checked.getRegion().takeBody(loop.getRegion());
  for (auto [message, flag] :
       llvm::zip_equal(llvm::make_first_range(failures),
                       checked.getResults().take_back(failures.size())))
    GridBuilder(loop).failIf(flag, message.getValue());
  loop.replaceAllUsesWith(checked.getResults().drop_back(failures.size()));
  loop.erase();
}

namespace {
struct HoistChecks final : qtensor::impl::HoistChecksPassBase<HoistChecks> {
  void runOnOperation() override {
    auto transform = [](func::FuncOp function) {
      function.walk(moveChecksOutOf);
      return success();
    };
    if (failed(transformFunctions(getOperation(), Precondition::EpsInferred,
                                  transform)))
      signalPassFailure();
  }
};
} // namespace
