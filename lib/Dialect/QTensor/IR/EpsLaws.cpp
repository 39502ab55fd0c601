//===- EpsLaws.cpp - The eps law of each op -------------------------------===//
//
// Each law holds over the reals: if the operands lie on their grids, the exact
// result lies on the grid that the law returns.
//
//===----------------------------------------------------------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// Building blocks
//===----------------------------------------------------------------------===//

/// Replaces each per-axis factor of `grid`, and loses eps where `move` fails.
static Grid moveFactors(Grid grid, function_ref<std::optional<EpsFactor>(
                                       int64_t axis, DenseF64ArrayAttr steps)>
                                       move) {
  if (!grid)
    return Grid::none();
  SmallVector<EpsFactor> factors;
  for (const EpsFactor &factor : grid.eps.getFactors()) {
    std::optional<EpsFactor> moved =
        factor.axis ? move(*factor.axis, factor.steps) : factor;
    if (!moved)
      return Grid::none();
    factors.push_back(*moved);
  }
  grid.eps = EpsAttr::getProduct(grid.eps.getContext(), factors);
  return grid;
}

/// Returns the grid of an operand in terms of the result's axes. Eps is lost if
/// it varies along an axis that the op reduces or slides a window over.
static Grid getAlignedGrid(DimRuleOpInterface op, unsigned operand) {
  DimRule rule = *op.getDimRule();
  return moveFactors(
      getGrid(op->getOperand(operand)),
      [&](int64_t axis, DenseF64ArrayAttr steps) -> std::optional<EpsFactor> {
        std::optional<unsigned> loop = rule.getLoop(operand, axis);
        if (!loop || *loop >= rule.resultAxes.size())
          return std::nullopt;
        return EpsFactor{*loop, steps};
      });
}

static Grid multiplyGrids(Grid lhs, Grid rhs) {
  if (!lhs || !rhs)
    return Grid::none();
  SmallVector<EpsFactor> factors(lhs.eps.getFactors());
  llvm::append_range(factors, rhs.eps.getFactors());
  return Grid::get(EpsAttr::getProduct(lhs.eps.getContext(), factors),
                   lhs.range * rhs.range);
}

/// Returns the grid of a sum, over `op`'s reduction loops, of terms on `term`.
static Grid sumTerms(DimRuleOpInterface op, Grid term) {
  DimRule rule = *op.getDimRule();
  Size count = getProduct(rule.reductionSizes);
  // Padding, and a run-time size below its bound, stand for terms of zero.
  if (rule.isPadded() || !count.isStatic())
    term.range = term.range.hull({});
  int64_t most = count.getUpperBound();
  return Grid::get(term.eps, term.range * Interval{most, most});
}

static Grid inferContractionGrid(DimRuleOpInterface op) {
  return sumTerms(op,
                  multiplyGrids(getAlignedGrid(op, 0), getAlignedGrid(op, 1)));
}

/// Returns the grid of values on `grid` times `constant`, which may vary along
/// one axis.
static Grid scaleGrid(Grid grid, const NDArray &constant) {
  std::optional<int64_t> varying;
  for (auto [axis, size] : llvm::enumerate(constant.getShape())) {
    if (size != 1 && varying)
      return Grid::none();
    if (size != 1)
      varying = axis;
  }
  if (!grid || !constant.isFinite())
    return Grid::none();

  // A constant is itself on a grid: its magnitude times -1, 0 or 1.
  NDArray steps = constant.map([](double c) { return c ? std::abs(c) : 1.0; });
  auto [least, greatest] = constant.getBounds();
  auto sign = [](double c) -> int64_t { return (c > 0) - (c < 0); };
  MLIRContext *context = grid.eps.getContext();
  EpsFactor factor{varying, DenseF64ArrayAttr::get(context, steps.getValues())};
  return multiplyGrids(grid, Grid::get(EpsAttr::getProduct(context, factor),
                                       {sign(least), sign(greatest)}));
}

static bool isGridPoint(double n) {
  return n == std::nearbyint(n) && std::abs(n) <= Interval::kLimit;
}

/// Returns the range of `values / eps`, if all of those are whole.
static std::optional<Interval> locateOnGrid(const NDArray &values,
                                            EpsAttr eps) {
  NDArray counts = values / eps.getSteps(values.getRank());
  if (!llvm::all_of(counts.getValues(), isGridPoint))
    return std::nullopt;
  auto [low, high] = counts.getBounds();
  return Interval{static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

//===----------------------------------------------------------------------===//
// Constants and quantizers
//===----------------------------------------------------------------------===//

Grid ConstantOp::inferGrid() {
  // Only the type can name a step. The law confirms it against the elements.
  Grid declared = getType().getGrid();
  if (!declared)
    return Grid::none();
  NDArray elements = NDArray::fromAttr(getValue());
  if (!getType().hasCodes()) {
    std::optional<Interval> range = locateOnGrid(elements, declared.eps);
    return range ? Grid::get(declared.eps, *range) : Grid::none();
  }
  auto [low, high] = elements.getBounds();
  if (std::max(-low, high) > Interval::kLimit)
    return Grid::none();
  Interval codes{static_cast<int64_t>(low), static_cast<int64_t>(high)};
  return Grid::get(declared.eps, codes.shiftBy(-declared.zeroPoint),
                   declared.zeroPoint);
}

Grid QuantizeOp::inferGrid() { return getQuantizer().getGrid(); }

Grid DequantizeOp::inferGrid() { return getGrid(getInput()); }

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

Grid AddOp::inferGrid() {
  Grid lhs = getAlignedGrid(*this, 0), rhs = getAlignedGrid(*this, 1);
  if (lhs && rhs) {
    Interval range = lhs.range + rhs.range;
    if (!stepsAgree(lhs.eps, rhs.eps, range))
      return Grid::none();
    return Grid::get(lhs.eps, range, lhs.zeroPoint + rhs.zeroPoint);
  }
  Grid grid = lhs ? lhs : rhs;
  std::optional<NDArray> constant =
      grid ? getConstantElements(lhs ? getRhs() : getLhs()) : std::nullopt;
  std::optional<Interval> shift =
      constant ? locateOnGrid(*constant, grid.eps) : std::nullopt;
  return shift ? Grid::get(grid.eps, grid.range + *shift) : Grid::none();
}

Grid MulOp::inferGrid() {
  Grid lhs = getAlignedGrid(*this, 0), rhs = getAlignedGrid(*this, 1);
  if (static_cast<bool>(lhs) == static_cast<bool>(rhs))
    return multiplyGrids(lhs, rhs);
  std::optional<NDArray> constant =
      getConstantElements(lhs ? getRhs() : getLhs());
  return constant ? scaleGrid(lhs ? lhs : rhs, *constant) : Grid::none();
}

Grid DivOp::inferGrid() {
  std::optional<NDArray> divisor = getConstantElements(getRhs());
  if (!divisor || !divisor->isFinite())
    return Grid::none();
  return scaleGrid(getAlignedGrid(*this, 0),
                   divisor->map([](double c) { return 1 / c; }));
}

Grid ClampOp::inferGrid() {
  Grid grid = getGrid(getInput());
  if (!grid)
    return Grid::none();
  auto [min, max] = getBounds();
  NDArray steps = grid.eps.getSteps(getType().getRank());
  // Values either stay, or land where an end of the range does. That must be
  // one point of the grid for all channels.
  auto clampEnd = [&](int64_t end) -> std::optional<int64_t> {
    auto clampInSteps = [&](double step) {
      return std::clamp(static_cast<double>(end), min / step, max / step);
    };
    std::optional<double> landed = steps.map(clampInSteps).getSplatValue();
    if (!landed || !isGridPoint(*landed))
      return std::nullopt;
    return static_cast<int64_t>(*landed);
  };
  std::optional<int64_t> low = clampEnd(grid.range.low);
  std::optional<int64_t> high = clampEnd(grid.range.high);
  return low && high ? Grid::get(grid.eps, {*low, *high}, grid.zeroPoint)
                     : Grid::none();
}

Grid ConvOp::inferGrid() { return inferContractionGrid(*this); }

Grid ContractOp::inferGrid() { return inferContractionGrid(*this); }

Grid PoolOp::inferGrid() {
  Grid input = getAlignedGrid(*this, 0);
  return getKind() == PoolKind::Max ? input : sumTerms(*this, input);
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

Grid ReshapeOp::inferGrid() {
  SmallVector<Size> sizes = getType().getSizes();
  SmallVector<Size> strides = getRowMajorStrides(sizes);
  SmallVector<Size> inputStrides =
      getRowMajorStrides(getInput().getType().getSizes());

  // A factor survives if its axis lies whole within one axis of the result.
  auto move = [&](int64_t inputAxis,
                  DenseF64ArrayAttr steps) -> std::optional<EpsFactor> {
    for (auto [axis, size, stride] : llvm::enumerate(sizes, strides)) {
      std::optional<Size> repeat = inputStrides[inputAxis].divide(stride);
      if (!size.isStatic() || !repeat || !size.divide(*repeat * steps.size()))
        continue;
      SmallVector<double> repeated;
      for (int64_t i = 0; i < size.getStatic(); ++i)
        repeated.push_back(steps[i / repeat->getStatic() % steps.size()]);
      return EpsFactor{axis, DenseF64ArrayAttr::get(getContext(), repeated)};
    }
    return std::nullopt;
  };
  return moveFactors(getGrid(getInput()), move);
}

Grid TransposeOp::inferGrid() { return getAlignedGrid(*this, 0); }

Grid SliceOp::inferGrid() {
  return moveFactors(
      getGrid(getInput()), [&](int64_t axis, DenseF64ArrayAttr steps) {
        if (axis != getAxis())
          return EpsFactor{axis, steps};
        SmallVector<double> kept;
        for (int64_t i = 0; i < getCount(); ++i)
          kept.push_back(steps[getStart() + i * getStep()]);
        return EpsFactor{axis, DenseF64ArrayAttr::get(getContext(), kept)};
      });
}

Grid ConcatOp::inferGrid() {
  Grid joined = getGrid(getInputs().front());
  for (Value input : getInputs()) {
    Grid grid = getGrid(input);
    joined.range = joined.range.hull(grid.range);
    if (!grid || !stepsAgree(joined.eps, grid.eps, joined.range))
      return Grid::none();
    if (grid.zeroPoint != joined.zeroPoint)
      joined.zeroPoint = 0;
  }
  return moveFactors(joined, [&](int64_t axis, DenseF64ArrayAttr steps) {
    SmallVector<double> repeated;
    size_t copies = axis == getAxis() ? getInputs().size() : 1;
    for (size_t i = 0; i < copies; ++i)
      llvm::append_range(repeated, steps.asArrayRef());
    return EpsFactor{axis, DenseF64ArrayAttr::get(getContext(), repeated)};
  });
}
