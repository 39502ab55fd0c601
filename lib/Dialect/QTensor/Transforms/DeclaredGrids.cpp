//===- DeclaredGrids.cpp - Grids that are yet to be checked ---------------===//

#include "DeclaredGrids.h"

using namespace mlir;
using namespace mlir::qtensor;

Grid qtensor::shiftAxes(Grid grid, int64_t shift) {
  if (!grid)
    return grid;
  SmallVector<EpsFactor> factors(grid.eps.getFactors());
  for (EpsFactor &factor : factors)
    if (factor.axis)
      *factor.axis += shift;
  grid.eps = EpsAttr::getProduct(grid.eps.getContext(), factors);
  return grid;
}

StringRef qtensor::getDeclaringOpName(Operation *op) {
  auto name =
      op->getAttrOfType<StringAttr>(QTensorDialect::kDeclaredOnAttrName);
  return name ? name.getValue() : op->getName().stripDialect();
}

static bool implies(Grid known, Grid declared) {
  return known && stepsAgree(declared.eps, known.eps, known.range) &&
         declared.range.contains(known.range);
}

DeclaredGridKeeper::DeclaredGridKeeper(Operation *root) {
  root->walk([&](Operation *op) {
    if (op->getNumResults() != 1 || isa<WhileOp>(op) || !isQTensorOp(op))
      return;
    auto type = dyn_cast<QTensorType>(op->getResult(0).getType());
    if (!type || type.hasCodes() || !type.getGrid() ||
        implies(applyEpsLaw(op), type.getGrid()))
      return;
    OpBuilder builder(op->getContext());
    builder.setInsertionPointAfter(op);
    declarations.push_back(
        {FailIfOp::create(builder, op->getLoc(), op->getResult(0), ""), type,
         builder.getStringAttr(getDeclaringOpName(op))});
  });
}

DeclaredGridKeeper::~DeclaredGridKeeper() {
  for (auto [use, declared, opName] : declarations) {
    QTensorType type = use.getFlags().getType();
    // The dims that a tensor depended on have become its first axes.
    Grid grid =
        shiftAxes(declared.getGrid(), type.getRank() - declared.getRank());
    // The replacement's own grid is checked in its turn.
    if (!implies(type.getGrid(), grid)) {
      OpBuilder builder(use);
      ReshapeOp::create(builder, use.getLoc(), type.withGrid(grid),
                        use.getFlags())
          ->setDiscardableAttr(QTensorDialect::kDeclaredOnAttrName, opName);
    }
    use.erase();
  }
}
