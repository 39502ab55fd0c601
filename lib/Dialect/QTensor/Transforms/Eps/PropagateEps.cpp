//===- PropagateEps.cpp - Infer the grid of every tensor ------------------===//

#include "CarriedGrids.h"
#include "ExactIntegers.h"
#include "InferGrid.h"
#include "Specializer.h"
#include "qtensor/Dialect/QTensor/IR/SymbolSources.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_PROPAGATEEPSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {
class Propagator {
public:
  Propagator(ArrayRef<func::FuncOp> functions, const FunctionUses &uses)
      : specializer(functions, uses) {}

  void run(func::FuncOp function, bool mayRetype);
  LogicalResult finish(Operation *root) {
    specializer.eraseUnused(root);
    return failure(hasFailed);
  }

private:
  /// Without `integers` these are trials, which change nothing but types.
  void visit(Region &region, ExactIntegers *integers);
  void visitRegions(Operation *op, ExactIntegers *integers);

  Specializer specializer;
  bool hasFailed = false;
};
} // namespace

/// The type of a tensor that another dialect defines may have to stay open. So
/// qtensor ops read it through a cast, whose type does not.
static void castIfOpen(Value value) {
  if (!isa<QTensorType>(value.getType()) || getGrid(value).isInferred ||
      llvm::none_of(value.getUsers(), isQTensorOp))
    return;
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  auto cast = CastOp::create(builder, value.getLoc(), value.getType(), value);
  value.replaceUsesWithIf(cast, [&](OpOperand &use) {
    return use.getOwner() != cast && isQTensorOp(use.getOwner());
  });
}

void Propagator::visitRegions(Operation *op, ExactIntegers *integers) {
  std::optional<CarriedGrids> carried;
  if (isa<WhileOp, RegionBranchOpInterface>(op))
    carried.emplace(op).settleArguments(
        [&](Region &region) { visit(region, /*integers=*/nullptr); });
  auto loop = integers ? dyn_cast<WhileOp>(op) : nullptr;
  if (loop)
    integers->enterLoop(loop);
  for (Region &region : op->getRegions())
    visit(region, integers);
  if (loop)
    integers->leaveLoop(loop);
  if (carried)
    carried->settleResults();
}

void Propagator::visit(Region &region, ExactIntegers *integers) {
  for (Block *block : getBlocksSortedByDominance(region)) {
    for (Operation &op : llvm::make_early_inc_range(*block)) {
      if (op.getNumRegions() != 0) {
        visitRegions(&op, integers);
      } else if (auto call = dyn_cast<func::CallOp>(op)) {
        specializer.specialize(call, [&](func::FuncOp copy) {
          run(copy, returnsFromOneBlock(copy));
        });
      } else if (isQTensorOp(&op) && !isPin(&op)) {
        inferGrid(&op);
        if (integers && integers->visit(&op))
          op.erase();
      }
    }
  }
}

void Propagator::run(func::FuncOp function, bool mayRetype) {
  hasFailed |= failed(withPinnedTypes(function, mayRetype, [&] {
    for (auto [argument, type] : llvm::zip_equal(function.getArguments(),
                                                 function.getArgumentTypes())) {
      // A specialized copy gets its types only now, behind the pins.
      argument.setType(type);
      if (mayRetype && isa<QTensorType>(type) && !getGrid(argument))
        setGrid(argument, Grid::none());
    }
    function.walk([](Operation *op) {
      if (isQTensorOp(op))
        return;
      llvm::for_each(op->getResults(), castIfOpen);
      for (Region &region : op->getRegions())
        for (Block &block : region)
          llvm::for_each(block.getArguments(), castIfOpen);
    });
    ExactIntegers integers;
    visit(function.getBody(), &integers);
    return failure(integers.hasFailed());
  }));
}

namespace {
struct PropagateEps final : qtensor::impl::PropagateEpsPassBase<PropagateEps> {
  void runOnOperation() override {
    Operation *root = getOperation();
    FailureOr<SmallVector<func::FuncOp>> functions =
        getFunctions(root, Precondition::Positional);
    if (failed(functions))
      return signalPassFailure();
    llvm::erase_if(*functions, std::mem_fn(&func::FuncOp::isExternal));
    if (llvm::any_of(*functions, [](func::FuncOp function) {
          return failed(verifySymbols(function));
        }))
      return signalPassFailure();
    FunctionUses uses(root);
    // A pass on a function must not look at the others, nor add any.
    Propagator propagator(
        isa<func::FuncOp>(root) ? ArrayRef<func::FuncOp>() : *functions, uses);
    for (func::FuncOp function : *functions)
      propagator.run(function, uses.mayRetype(function));
    if (failed(propagator.finish(root)))
      signalPassFailure();
  }
};
} // namespace
