//===- Pools.cpp - pool and reduce ----------------------------------------===//

#include "Reductions.h"

using namespace mlir;
using namespace mlir::qtensor;

static Grid inferPooledGrid(DimRuleOpInterface op, PoolKind kind) {
  Grid input = getAlignedGrid(op, 0);
  return kind == PoolKind::Max ? dropReducedFactors(op, input)
                               : sumTerms(op, input);
}

/// A maximum is one of the elements, and a sum is not.
static MutableArrayRef<OpOperand> getPooledCopies(Operation *op,
                                                  PoolKind kind) {
  return op->getOpOperands().take_front(kind == PoolKind::Max);
}

static Homogeneity getPooledHomogeneity(Operation *op, PoolKind kind) {
  return {op->getOpOperands(), /*isPerOperand=*/false,
          /*needsPositiveFactor=*/kind == PoolKind::Max};
}

//===----------------------------------------------------------------------===//
// pool
//===----------------------------------------------------------------------===//

FailureOr<DimRule> PoolOp::getDimRule() {
  // pool_c4
  ArrayRef<Axis> axes = getInput().getType().getAxes();
  if (getWindow().size() > axes.size())
    return emitOpError() << "has a window of " << getWindow().size()
                         << " axes, but the shape is " << axes;
  axes = axes.drop_back(getWindow().size());
  DimRule rule = DimRule::forResult(axes);
  rule.addAlignedOperand(axes);
  if (failed(addWindow(*this, getWindow(), rule)))
    return failure();
  return rule;
}

/// Whether a float maximum may have a window of padding alone. That gives minus
/// infinity, which is no element, and lies on no grid.
static bool mayGiveInfinity(PoolOp op) {
  ArrayRef<Axis> axes = op.getInput().getType().getAxes();
  if (op.getKind() != PoolKind::Max || op.getType().hasCodes() ||
      op.getWindow().size() > axes.size())
    return false;
  for (auto [axis, taps, stride, dilation, low, high] :
       llvm::zip(axes.take_back(op.getWindow().size()), op.getWindow(),
                 op.getStrides(), op.getDilations(), op.getPadLow(),
                 op.getPadHigh())) {
    int64_t extent = (taps - 1) * dilation + 1;
    int64_t size = axis.size.isStatic() ? axis.size.getStatic() : 1;
    // The last window starts up to a stride short of the end of the padding.
    int64_t unused = axis.size.isStatic() && stride > 0
                         ? (size + low + high - extent) % stride
                         : 0;
    bool stepsOver = taps > 1 && dilation > size && low > 0 && high > 0;
    if (low >= extent || high - unused >= extent || stepsOver)
      return true;
  }
  return false;
}

Grid PoolOp::inferGrid() {
  return mayGiveInfinity(*this) ? Grid::none()
                                : inferPooledGrid(*this, getKind());
}

MutableArrayRef<OpOperand> PoolOp::getCopiedOperands() {
  if (mayGiveInfinity(*this))
    return {};
  return getPooledCopies(*this, getKind());
}

Homogeneity PoolOp::getHomogeneity() {
  return getPooledHomogeneity(*this, getKind());
}

NDArray PoolOp::evaluate(OperandArrays arrays, const SymbolValues &symbols) {
  SmallVector<int64_t> shape = symbols.getShape(getType());
  Accumulator accumulator(*this);
  bool isMax = getKind() == PoolKind::Max;
  double neutral = 0;
  if (isMax)
    neutral = getType().hasCodes()
                  ? static_cast<double>(getGrid(*this).range.low)
                  : -HUGE_VAL;

  NDArray result(shape, neutral);
  forEachIndex(getWindow(), [&](Index tap) {
    NDArray seen = readTap(*this, *arrays[0],
                           ArrayRef(shape).take_back(tap.size()), tap, neutral);
    result = NDArray::zip(result, seen, [&](double soFar, double x) {
      return isMax ? getMaximum(soFar, x) : accumulator.add(soFar, x);
    });
  });
  return result;
}

//===----------------------------------------------------------------------===//
// reduce
//===----------------------------------------------------------------------===//

FailureOr<DimRule> ReduceOp::getDimRule() {
  // reduce_c1
  QTensorType input = getInput().getType();
  int64_t least = 0;
  for (int64_t axis : getAxes()) {
    if (axis < least || axis >= input.getRank())
      return emitOpError() << "needs ascending axes of the shape "
                           << input.getAxes();
    least = axis + 1;
  }
  DimRule rule;
  rule.operands.emplace_back();
  for (int64_t axis : llvm::seq(input.getRank())) {
    bool isReduced = llvm::is_contained(getAxes(), axis);
    unsigned factor =
        rule.addFactor(input.getSize(axis), isReduced ? FactorKind::Reduction
                                                      : FactorKind::Parallel);
    rule.operands.front().push_back({{factor}});
    rule.addResultAxis(ArrayRef(factor).drop_front(isReduced));
  }
  if (getKind() == PoolKind::Max && getGrid(*this))
    rule.minimums.push_back({getProduct(rule.getReductionSizes()), 1});
  return rule;
}

void ReduceOp::shiftAxes(int64_t count) {
  setAxes(llvm::map_to_vector(getAxes(),
                              [&](int64_t axis) { return axis + count; }));
}

bool ReduceOp::hasPartialSums() {
  return getKind() == PoolKind::Sum && !getType().hasCodes() &&
         getAxes() == ArrayRef(getType().getRank() - 1);
}

Grid ReduceOp::inferGrid() { return inferPooledGrid(*this, getKind()); }

MutableArrayRef<OpOperand> ReduceOp::getCopiedOperands() {
  return getPooledCopies(*this, getKind());
}

Homogeneity ReduceOp::getHomogeneity() {
  return getPooledHomogeneity(*this, getKind());
}

NDArray ReduceOp::evaluate(OperandArrays arrays, const SymbolValues &symbols) {
  SmallVector<int64_t> shape = symbols.getShape(getType());
  const NDArray &input = *arrays[0];
  Accumulator accumulator(*this);
  bool isMax = getKind() == PoolKind::Max;
  int64_t width = hasPartialSums() ? kPartialSums : 1;
  SmallVector<int64_t> wide(shape), place;
  wide.push_back(width);
  NDArray parts(wide, isMax ? -HUGE_VAL : 0);
  forEachIndex(input.getShape(), [&](Index index) {
    place.assign(index.begin(), index.end());
    place.push_back(width == 1 ? 0 : index.back() % width);
    double &soFar = parts.at(place);
    soFar = isMax ? getMaximum(soFar, input.at(index))
                  : accumulator.add(soFar, input.at(index));
  });
  NDArray result(shape);
  for (auto [row, total] : llvm::enumerate(result.getValues())) {
    MutableArrayRef<double> sums = parts.getValues().slice(row * width, width);
    for (int64_t half = width / 2; half != 0; half /= 2)
      for (int64_t part : llvm::seq(half))
        sums[part] = accumulator.add(sums[part], sums[part + half]);
    total = sums.front();
  }
  return result;
}
