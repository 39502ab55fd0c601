//===- EpsLaws.cpp - The eps law of each op -------------------------------===//
//
// Each law holds over the reals: if the operands lie on their grids, the exact
// result lies on the grid that the law returns.
//
//===----------------------------------------------------------------------===//

#include "GridAlgebra.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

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

Grid IotaOp::inferGrid() {
  int64_t last = std::min(getStart().getUpperBound(), Interval::kLimit) +
                 getType().getNumElements().getUpperBound() - 1;
  return Grid::get(EpsAttr::getPerTensor(getContext(), 1),
                   {getStart().isStatic() ? getStart().getStatic() : 0, last});
}

Grid QuantizeOp::inferGrid() { return getQuantizer().getGrid(); }

Grid DequantizeOp::inferGrid() { return getGrid(getInput()); }

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

Grid AddOp::inferGrid() {
  // Whatever their steps, a sum of whole numbers is one.
  Grid wholeNumbers = Grid::get(EpsAttr::getPerTensor(getContext(), 1), {});
  int64_t rank = getType().getRank();
  Grid lhs = getAlignedGrid(*this, 0), rhs = getAlignedGrid(*this, 1);
  if (lhs && rhs) {
    Interval range = lhs.range + rhs.range;
    if (stepsAgree(lhs.eps, rhs.eps, range))
      return Grid::get(lhs.eps, range, lhs.zeroPoint + rhs.zeroPoint);
    for (auto [coarse, fine] : {std::pair{lhs, rhs}, std::pair{rhs, lhs}})
      if (Grid refined = refineGrid(coarse, fine, rank))
        return Grid::get(fine.eps, refined.range + fine.range);
    lhs = refineGrid(lhs, wholeNumbers, rank);
    rhs = refineGrid(rhs, wholeNumbers, rank);
    return lhs && rhs ? Grid::get(lhs.eps, lhs.range + rhs.range)
                      : Grid::none();
  }
  Grid grid = lhs ? lhs : rhs;
  std::optional<NDArray> constant =
      grid ? getConstantElements(lhs ? getRhs() : getLhs()) : std::nullopt;
  if (!constant)
    return Grid::none();
  for (Grid own : {grid, refineGrid(grid, wholeNumbers, rank)})
    if (auto shift = own ? locateOnGrid(*constant, own.eps) : std::nullopt)
      return Grid::get(own.eps, own.range + *shift);
  return Grid::none();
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

/// `pick` chooses between two ends of the operands' ranges.
static Grid inferExtremumGrid(Operation *op,
                              function_ref<int64_t(int64_t, int64_t)> pick) {
  std::optional<SmallVector<Grid>> grids = getCopiedGrids(op);
  Grid joined = joinGrids(grids);
  if (joined)
    joined.range = {pick(grids->front().range.low, grids->back().range.low),
                    pick(grids->front().range.high, grids->back().range.high)};
  return joined;
}

Grid MaximumOp::inferGrid() {
  return inferExtremumGrid(*this,
                           [](auto a, auto b) { return std::max(a, b); });
}

Grid MinimumOp::inferGrid() {
  return inferExtremumGrid(*this,
                           [](auto a, auto b) { return std::min(a, b); });
}

Grid SelectOp::inferGrid() {
  std::optional<SmallVector<Grid>> grids = getCopiedGrids(*this);
  Grid joined = joinGrids(grids), condition = getGrid(getCondition());
  if (joined && condition && condition.range.getCount() == 1)
    joined.range = (*grids)[condition.range.low == 0].range;
  return joined;
}

/// Returns the range of `value`, if it is known to hold whole numbers.
static std::optional<Interval> getWholeRange(Value value) {
  auto one = EpsAttr::getPerTensor(value.getContext(), 1);
  if (Grid grid = getGrid(value))
    return grid.eps == one ? std::optional(grid.range) : std::nullopt;
  std::optional<NDArray> constant = getUnbroadcastElements(value);
  bool isWhole = constant && llvm::all_of(constant->getValues(), [](double x) {
                   return x == std::trunc(x);
                 });
  return isWhole ? locateOnGrid(*constant, one) : std::nullopt;
}

Grid CompareOp::inferGrid() {
  // Ranges can decide an order, which is how an index is proved to be in range.
  Interval flags{0, 1};
  std::optional<Interval> lhs = getWholeRange(getLhs()),
                          rhs = getWholeRange(getRhs());
  if (lhs && rhs &&
      llvm::is_contained({Relation::Greater, Relation::GreaterOrEqual},
                         getRelation())) {
    int64_t margin = getRelation() == Relation::Greater;
    flags = {lhs->low >= rhs->high + margin, lhs->high >= rhs->low + margin};
  }
  return Grid::get(EpsAttr::getPerTensor(getContext(), 1), flags);
}

Grid RoundOp::inferGrid() {
  Grid input = getGrid(getInput());
  if (!input)
    return Grid::none();
  NDArray steps = input.eps.getSteps(getType().getRank());
  auto [finest, coarsest] = steps.getBounds();
  auto low = static_cast<double>(input.range.low);
  auto high = static_cast<double>(input.range.high);
  low = std::min(low * finest, low * coarsest);
  high = std::max(high * finest, high * coarsest);
  // As an f32, an end may have landed on the whole number beyond it.
  low = roundAs(getRounding(), std::min<double>(low, static_cast<float>(low)));
  high =
      roundAs(getRounding(), std::max<double>(high, static_cast<float>(high)));
  if (std::max(-low, high) > Interval::kLimit)
    return Grid::none();
  return Grid::get(EpsAttr::getPerTensor(getContext(), 1),
                   {static_cast<int64_t>(low), static_cast<int64_t>(high)});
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
    auto [least, greatest] = steps.map(clampInSteps).getBounds();
    std::optional<int64_t> landed = snapToWhole(least);
    return landed == snapToWhole(greatest) ? landed : std::nullopt;
  };
  std::optional<int64_t> low = clampEnd(grid.range.low);
  std::optional<int64_t> high = clampEnd(grid.range.high);
  return low && high ? Grid::get(grid.eps, {*low, *high}, grid.zeroPoint)
                     : Grid::none();
}

Grid ConvOp::inferGrid() { return inferContractionGrid(*this); }

Grid ContractOp::inferGrid() { return inferContractionGrid(*this); }

static Grid inferPooledGrid(DimRuleOpInterface op, PoolKind kind) {
  Grid input = getAlignedGrid(op, 0);
  return kind == PoolKind::Max ? dropReducedFactors(op, input)
                               : sumTerms(op, input);
}

Grid PoolOp::inferGrid() { return inferPooledGrid(*this, getKind()); }

Grid ReduceOp::inferGrid() { return inferPooledGrid(*this, getKind()); }

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

Grid ReshapeOp::inferGrid() {
  SmallVector<Size> sizes = getType().getSizes();
  SmallVector<Size> strides = getRowMajorStrides(sizes);
  SmallVector<Size> inputStrides =
      getRowMajorStrides(getInput().getType().getSizes());

  // A factor survives if it varies along one axis of the result. Its steps are
  // laid out over the axes that overlap its own, to see whether it does.
  auto move = [&](int64_t inputAxis,
                  DenseF64ArrayAttr steps) -> std::optional<EpsFactor> {
    Size inner = inputStrides[inputAxis], outer = inner * steps.size();
    SmallVector<int64_t> shape(sizes.size(), 1);
    std::optional<Size> repeat;
    for (auto [axis, size, stride] : llvm::enumerate(sizes, strides)) {
      if (size == 1 || stride.divide(outer) || inner.divide(stride * size))
        continue;
      if (!size.isStatic())
        return std::nullopt;
      shape[axis] = size.getStatic();
      repeat = inner.divide(stride);
    }
    NDArray laidOut(shape);
    if (!repeat || !repeat->isStatic() ||
        laidOut.size() % (repeat->getStatic() * steps.size()) != 0)
      return std::nullopt;
    for (auto [index, step] : llvm::enumerate(laidOut.getValues()))
      step = steps[index / repeat->getStatic() % steps.size()];
    EpsAttr eps = EpsAttr::fromSteps(getContext(), laidOut.unbroadcast());
    return eps ? std::optional(eps.getFactors().front()) : std::nullopt;
  };
  return moveFactors(getGrid(getInput()), move);
}

Grid TransposeOp::inferGrid() { return getAlignedGrid(*this, 0); }

Grid BroadcastOp::inferGrid() { return getAlignedGrid(*this, 0); }

Grid GatherOp::inferGrid() {
  return moveFactors(
      getGrid(getInput()),
      [&](int64_t axis, DenseF64ArrayAttr steps) -> std::optional<EpsFactor> {
        if (axis != getAxis())
          return EpsFactor{axis, steps};
        std::optional<NDArray> indices = getConstantCounts(getIndices());
        if (!indices)
          return std::nullopt;
        NDArray picked = NDArray::alongAxis(indices->getRank(), axis, steps)
                             .take(axis, *indices);
        EpsAttr eps = EpsAttr::fromSteps(getContext(), picked);
        return eps ? std::optional(eps.getFactors().front()) : std::nullopt;
      });
}

Grid SliceOp::inferGrid() {
  return moveFactors(
      getGrid(getInput()),
      [&](int64_t axis, DenseF64ArrayAttr steps) -> std::optional<EpsFactor> {
        if (axis != getAxis())
          return EpsFactor{axis, steps};
        if (!isStatic())
          return std::nullopt;
        SmallVector<double> kept;
        for (int64_t i : llvm::seq(getCount().getStatic()))
          kept.push_back(steps[getStart().getStatic() + i * getStep()]);
        return EpsFactor{axis, DenseF64ArrayAttr::get(getContext(), kept)};
      });
}

Grid ConcatOp::inferGrid() {
  std::optional<SmallVector<Grid>> grids = getCopiedGrids(*this);
  if (!grids || llvm::none_of(*grids, [&](Grid grid) {
        return variesAlong(grid.eps, getAxis());
      }))
    return joinGrids(grids);

  // Along the axis of a per-channel eps, each part keeps its own steps.
  SmallVector<double> joined;
  for (auto [input, grid] : llvm::zip_equal(getInputs(), *grids)) {
    const EpsFactor &factor = grid.eps.getFactors().front();
    if (grid.eps.getFactors().size() != 1 ||
        !getType().getSize(getAxis()).isStatic() ||
        factor.axis.value_or(getAxis()) != getAxis())
      return Grid::none();
    for (int64_t index : llvm::seq(getTensorType(input).getShape()[getAxis()]))
      joined.push_back(factor.steps[factor.axis ? index : 0]);
  }
  Grid hull = getHull(*grids);
  hull.eps = EpsAttr::getProduct(
      getContext(),
      EpsFactor{getAxis(), DenseF64ArrayAttr::get(getContext(), joined)});
  return hull;
}
