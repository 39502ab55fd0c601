//===- PropagateEps.cpp - Infer the grid of every tensor ------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_PROPAGATEEPSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static void inferGrid(Value value) {
  if (getGrid(value).isInferred)
    return;
  auto law = value.getDefiningOp<EpsLawOpInterface>();
  value.setType(
      getTensorType(value).withGrid(law ? law.inferGrid() : Grid::none()));
}

namespace {
struct PropagateEps final : qtensor::impl::PropagateEpsPassBase<PropagateEps> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!hasQTensors(function))
      return;
    if (failed(verifyStraightLine(function)))
      return signalPassFailure();
    llvm::for_each(function.getArguments(), inferGrid);
    for (Operation &op : function.front())
      llvm::for_each(op.getResults(), inferGrid);
    refreshSignature(function);
  }
};
} // namespace
