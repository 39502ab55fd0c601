//===- Updates.cpp - scan and scatter -------------------------------------===//

#include "OpSupport.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the type of the last operand, which has the new elements.
static QTensorType getUpdatingType(Operation *op) {
  return getTensorType(op->getOperands().back());
}

static double applyUpdate(Operation *op, Update update, double old, double x) {
  switch (update) {
  case Update::Replace:
    return x;
  case Update::Max:
    return getMaximum(old, x);
  case Update::Sum:
    return getUpdatingType(op).hasCodes() ? old + x : toF32(old) + toF32(x);
  case Update::Product:
    return toF32(old) * toF32(x);
  }
  llvm_unreachable("unknown update");
}

static bool copiesElements(Update update) {
  return update == Update::Replace || update == Update::Max;
}

/// Checks the types of an update that computes with `operands`.
static LogicalResult verifyUpdate(Operation *op, Update update,
                                  ValueRange operands) {
  bool takesCodes = update == Update::Sum && getUpdatingType(op).hasCodes();
  auto suits = [&](Value value) {
    QTensorType type = getTensorType(value);
    return takesCodes ? type.hasCodes() : type.getElementType().isF32();
  };
  if (!copiesElements(update) &&
      (!llvm::all_of(operands, suits) || !suits(op->getResult(0))))
    return op->emitOpError("needs elements that are all f32 or, for a sum, all "
                           "codes");
  return success();
}

bool qtensor::isSerialSum(Operation *op) {
  if (auto scan = dyn_cast_if_present<ScanOp>(op))
    return scan.getUpdate() == Update::Sum;
  auto scatter = dyn_cast_if_present<ScatterOp>(op);
  return scatter && scatter.getUpdate() == Update::Sum;
}

//===----------------------------------------------------------------------===//
// scan
//===----------------------------------------------------------------------===//

FailureOr<DimRule> ScanOp::getDimRule() {
  // scan_c1
  if (failed(verifyHasAxis(*this, getInput(), getAxis())))
    return failure();
  ArrayRef<Axis> axes = getInput().getType().getAxes();
  DimRule rule = DimRule::forResult(axes);
  unsigned terms = rule.addFactor(axes[getAxis()].size, FactorKind::Reduction);
  rule.addAlignedOperand(axes)[getAxis()] = {{terms}};
  return rule;
}

Grid ScanOp::inferGrid() {
  Grid term = getAlignedGrid(*this, 0);
  if (!term || getUpdate() == Update::Product)
    return Grid::none();
  if (getUpdate() == Update::Max)
    return dropReducedFactors(*this, term);
  // A partial sum lacks some terms.
  term.range = term.range.hull({});
  return sumTerms(*this, term);
}

/// Returns what the f32 `sum` of `a` and `b` has lost, by Knuth's TwoSum.
static float getRoundingError(float a, float b, float sum) {
  float fromB = sum - a;
  return (a - (sum - fromB)) + (b - fromB);
}

NDArray ScanOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  NDArray result = *arrays[0], errors(result.getShape());
  bool isCompensated = isSerialSum(*this) && !getType().hasCodes();
  SmallVector<int64_t> before;
  forEachIndex(result.getShape(), [&](Index index) {
    before.assign(index.begin(), index.end());
    if (--before[getAxis()] < 0)
      return;
    double old = result.at(before), x = result.at(index);
    result.at(index) = applyUpdate(*this, getUpdate(), old, x);
    if (isCompensated)
      errors.at(index) =
          toF32(errors.at(before)) +
          getRoundingError(toF32(old), toF32(x), toF32(result.at(index)));
  });
  if (!isCompensated)
    return result;
  // The error of a sum that is not finite is NaN.
  return NDArray::zip(result, errors, [](double sum, double error) -> double {
    return std::isnan(error) ? sum : toF32(sum) + toF32(error);
  });
}

MutableArrayRef<OpOperand> ScanOp::getCopiedOperands() {
  return getOperation()->getOpOperands().take_front(
      copiesElements(getUpdate()));
}

Homogeneity ScanOp::getHomogeneity() {
  if (getUpdate() == Update::Product)
    return {};
  return {getInputMutable(), /*isPerOperand=*/false,
          /*needsPositiveFactor=*/getUpdate() == Update::Max};
}

void ScanOp::shiftAxes(int64_t count) { setAxis(getAxis() + count); }

LogicalResult ScanOp::verify() {
  // scan_c3
  if (getUpdate() == Update::Replace)
    return emitOpError("needs a maximum, a sum or a product");
  // scan_c4
  return verifyUpdate(*this, getUpdate(), getInput());
}

//===----------------------------------------------------------------------===//
// scatter
//===----------------------------------------------------------------------===//

Size ScatterOp::getNumUpdates() {
  Size count = getIndices().getType().getSize(getAxis());
  return count == 1 ? getSource().getType().getSize(getAxis()) : count;
}

FailureOr<DimRule> ScatterOp::getDimRule() {
  // scatter_c1
  for (Value operand : getOperands())
    if (failed(verifyHasAxis(*this, operand, getAxis())))
      return failure();
  // scatter_c2
  ArrayRef<Axis> axes = getInput().getType().getAxes();
  SmallVector<Size> sizes = getInput().getType().getSizes();
  sizes[getAxis()] = getNumUpdates();
  for (QTensorType type : {getIndices().getType(), getSource().getType()})
    if (!llvm::equal(type.getSizes(), sizes, [](Size own, Size wanted) {
          return own == 1 || own == wanted;
        }))
      return emitOpError() << "cannot broadcast shape " << type.getAxes()
                           << " to " << ArrayRef(getUnnamedAxes(sizes));

  DimRule rule = DimRule::forResult(axes);
  unsigned updates = rule.addFactor(getNumUpdates(), FactorKind::Reduction);
  auto addUpdating = [&](QTensorType type) {
    rule.addAlignedOperand(type.getAxes())[getAxis()] = {
        {updates},
        type.getSize(getAxis()) == getNumUpdates() ? AxisAccess::Direct
                                                   : AxisAccess::Broadcast};
  };
  addUpdating(getIndices().getType());
  rule.addAlignedOperand(axes)[getAxis()].access = AxisAccess::Remapped;
  addUpdating(getSource().getType());
  requirePositions(rule, axes[getAxis()].size, getProduct(sizes));
  return rule;
}

/// Returns the grid of a term of a sum with `other`, whose step zeros take.
static Grid getGridOfTerm(Value term, Value other) {
  if (!getGrid(term) && getGrid(other) && isZeros(term))
    return Grid::get(getGrid(other).eps, {});
  return getGrid(term);
}

Grid ScatterOp::inferGrid() {
  Grid grid = Grid::none();
  if (copiesElements(getUpdate())) {
    grid = joinGrids(getCopiedGrids(*this));
  } else if (getUpdate() == Update::Sum) {
    Grid first = getGridOfTerm(getInput(), getSource()),
         term = getGridOfTerm(getSource(), getInput());
    int64_t most = getNumUpdates().getUpperBound();
    Interval range = first.range + term.range.hull({}) * Interval{most, most};
    if (first && term && stepsAgree(first.eps, term.eps, range))
      grid = Grid::get(first.eps, range);
  }
  auto movesSteps = [&](Value operand) {
    return getGrid(operand) && variesAlong(getGrid(operand).eps, getAxis());
  };
  return movesSteps(getInput()) || movesSteps(getSource()) ? Grid::none()
                                                           : grid;
}

NDArray ScatterOp::evaluate(OperandArrays arrays, const SymbolValues &symbols) {
  NDArray result = *arrays[1];
  SmallVector<int64_t> shape(result.getShape()), target;
  auto last = static_cast<double>(shape[getAxis()] - 1);
  shape[getAxis()] = symbols.evaluate(getNumUpdates());
  forEachIndex(shape, [&](Index index) {
    double position = arrays[0]->at(index);
    target.assign(index.begin(), index.end());
    target[getAxis()] =
        static_cast<int64_t>(position > 0 ? std::min(position, last) : 0);
    double &element = result.at(target);
    element = applyUpdate(*this, getUpdate(), element, arrays[2]->at(index));
  });
  return result;
}

MutableArrayRef<OpOperand> ScatterOp::getCopiedOperands() {
  return getOperation()->getOpOperands().take_back(
      copiesElements(getUpdate()) ? 2 : 0);
}

Homogeneity ScatterOp::getHomogeneity() {
  if (getUpdate() == Update::Product)
    return {};
  return {getOperation()->getOpOperands().drop_front(), /*isPerOperand=*/false,
          /*needsPositiveFactor=*/getUpdate() == Update::Max};
}

void ScatterOp::shiftAxes(int64_t count) { setAxis(getAxis() + count); }

LogicalResult ScatterOp::verify() {
  // scatter_c4
  return verifyUpdate(*this, getUpdate(), getOperands().drop_front());
}
