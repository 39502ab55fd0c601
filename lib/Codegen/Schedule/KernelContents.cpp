//===- KernelContents.cpp - What goes into a kernel -----------------------===//

#include "KernelContents.h"

#include "../Plan/Contraction.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::qtensor;

using linalg::GenericOp;

bool qtensor::hasGroups(GenericOp op) {
  auto findQuotient = [](AffineExpr part) -> WalkResult {
    return success(part.getKind() != AffineExprKind::FloorDiv);
  };
  return llvm::any_of(op.getIndexingMapsArray(), [&](AffineMap map) {
    return llvm::any_of(map.getResults(), [&](AffineExpr index) {
      return index.walk(findQuotient).wasInterrupted();
    });
  });
}

bool qtensor::isComputedInUser(OpOperand &use) {
  auto producer = use.get().getDefiningOp<GenericOp>();
  auto user = dyn_cast<GenericOp>(use.getOwner());
  if (!producer || !user)
    return false;
  if (isSumOfBlock(use))
    return true;
  // A fill or a broadcast gives a reduction its first value, unless it is the
  // epilogue of another.
  if (user.isDpsInit(&use))
    return producer.getNumReductionLoops() == 0 &&
           llvm::hasSingleElement(*producer.getBody()) &&
           !hasGroups(producer) &&
           llvm::none_of(producer.getInputsMutable(), isComputedInUser);
  // An elementwise op is the epilogue of the first reduction that it reads.
  auto isSoleUseOfReduction = [&](OpOperand *input) {
    auto reduction = input->get().getDefiningOp<GenericOp>();
    if (!reduction || reduction.getNumReductionLoops() == 0 ||
        !input->get().hasOneUse() || reduction->getBlock() != user->getBlock())
      return false;
    return readsEachElementOnce(user, input);
  };
  SmallVector<OpOperand *> inputs = user.getDpsInputOperands();
  auto *first = llvm::find_if(inputs, isSoleUseOfReduction);
  return user.getNumReductionLoops() == 0 && first != inputs.end() &&
         *first == &use && !hasGroups(user);
}

bool qtensor::isStridedView(Operation *op) {
  return matchTranspose(op) && !isComputedInUser(op->getOpOperand(0)) &&
         !matchPattern(op->getOperand(0), m_Constant());
}

bool qtensor::isLoaded(OpOperand &use) {
  if (auto generic = dyn_cast<GenericOp>(use.getOwner()))
    return generic.payloadUsesValueFromOperand(&use) && !isComputedInUser(use);
  return !isa<tensor::DimOp>(use.getOwner());
}
