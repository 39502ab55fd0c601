//===- FoldTransposes.cpp - Read a tensor, not its transpose --------------===//

#include "qtensor/Conversion/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_FOLDTRANSPOSESPASS
#include "qtensor/Conversion/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the map from the indices of `op`'s result to those of its one input,
/// if it only permutes axes.
static AffineMap matchPermutation(linalg::GenericOp op) {
  if (op.getNumDpsInputs() != 1 || op.getNumResults() != 1 ||
      !llvm::hasSingleElement(*op.getBody()) ||
      op.getBody()->front().getOperand(0) != op.getBody()->getArgument(0) ||
      !isa<RankedTensorType>(op.getInputs().front().getType()))
    return {};
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  return maps[0].isPermutation() && maps[1].isIdentity() ? maps[0]
                                                         : AffineMap();
}

static void foldIntoReaders(linalg::GenericOp transpose) {
  AffineMap permutation = matchPermutation(transpose);
  if (!permutation)
    return;
  for (OpOperand &use : llvm::make_early_inc_range(transpose->getUses())) {
    auto reader = dyn_cast<linalg::GenericOp>(use.getOwner());
    if (!reader || !reader.isDpsInput(&use))
      continue;
    SmallVector<AffineMap> maps = reader.getIndexingMapsArray();
    AffineMap &map = maps[use.getOperandNumber()];
    map = permutation.compose(map);
    reader.setIndexingMapsAttr(Builder(reader).getAffineMapArrayAttr(maps));
    use.set(transpose.getInputs().front());
  }
  if (!transpose->use_empty())
    return;
  auto empty = transpose.getOutputs().front().getDefiningOp<tensor::EmptyOp>();
  transpose.erase();
  if (empty && empty->use_empty())
    empty.erase();
}

namespace {
struct FoldTransposes final
    : qtensor::impl::FoldTransposesPassBase<FoldTransposes> {
  void runOnOperation() override { getOperation()->walk(foldIntoReaders); }
};
} // namespace
