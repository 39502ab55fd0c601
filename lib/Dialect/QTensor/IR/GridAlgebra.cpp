//===- GridAlgebra.cpp - What the eps laws are built from -----------------===//

#include "GridAlgebra.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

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

/// Returns the `steps` along the factors `list` as ones along an axis of the
/// result, which must have all of those factors along which they change.
static std::optional<EpsFactor> moveToResultAxis(const DimRule &rule,
                                                 ArrayRef<unsigned> list,
                                                 DenseF64ArrayAttr steps) {
  auto getSize = [&](unsigned factor) {
    return rule.factors[factor].size.getStatic();
  };
  NDArray byFactor = NDArray::alongAxis(1, 0, steps)
                         .reshape(llvm::map_to_vector(list, getSize))
                         .unbroadcast();
  std::optional<int64_t> axis;
  llvm::SmallDenseMap<unsigned, int64_t> strides;
  for (auto [factor, size, stride] : llvm::zip_equal(
           list, byFactor.getShape(), computeStrides(byFactor.getShape()))) {
    if (size == 1)
      continue;
    std::optional<int64_t> target = rule.findResultAxis(factor);
    if (!target || axis.value_or(*target) != *target ||
        !rule.resultAxes[*target].size.isStatic())
      return std::nullopt;
    axis = target;
    strides[factor] = stride;
  }
  ArrayRef<unsigned> parts = axis ? rule.result[*axis] : ArrayRef<unsigned>();
  NDArray moved =
      byFactor.gather(llvm::map_to_vector(parts, getSize),
                      llvm::map_to_vector(parts, [&](unsigned part) {
                        return strides.lookup(part);
                      }));
  return EpsFactor{
      axis, DenseF64ArrayAttr::get(steps.getContext(), moved.getValues())};
}

Grid qtensor::getAlignedGrid(DimRuleOpInterface op, unsigned operand,
                             RemapSteps remap) {
  QTensorType type = getTensorType(op->getOperand(operand));
  if (!type.getGrid() || type.getGrid().eps.getPerTensorStep())
    return type.getGrid() ? type.getGrid() : Grid::none();
  DimRule rule = *op.getDimRule();
  auto move = [&](int64_t axis,
                  DenseF64ArrayAttr steps) -> std::optional<EpsFactor> {
    const DimRule::OperandAxis &use = rule.operands[operand][axis];
    if (steps.size() == 1)
      return EpsFactor{std::nullopt, steps};
    if (std::optional<unsigned> loop = rule.getLoop(use))
      return EpsFactor{*loop, steps};
    if (use.access == DimRule::OperandAxis::Access::Direct)
      return moveToResultAxis(rule, use.factors, steps);
    std::optional<NDArray> moved =
        remap ? remap(NDArray::alongAxis(type.getRank(), axis, steps))
              : std::nullopt;
    if (!moved || !moved->isVector())
      return std::nullopt;
    return EpsFactor{
        moved->getFirstLongAxis(),
        DenseF64ArrayAttr::get(op.getContext(), moved->getValues())};
  };
  return moveFactors(type.getGrid(), move);
}

Grid qtensor::multiplyGrids(Grid lhs, Grid rhs) {
  if (!lhs || !rhs)
    return Grid::none();
  SmallVector<EpsFactor> factors(lhs.eps.getFactors());
  llvm::append_range(factors, rhs.eps.getFactors());
  return Grid::get(EpsAttr::getProduct(lhs.eps.getContext(), factors),
                   lhs.range * rhs.range);
}

Grid qtensor::dropReducedFactors(DimRuleOpInterface op, Grid term) {
  int64_t rank = getTensorType(op->getResult(0)).getRank();
  return moveFactors(
      term,
      [&](int64_t loop, DenseF64ArrayAttr steps) -> std::optional<EpsFactor> {
        if (loop < rank)
          return EpsFactor{loop, steps};
        MLIRContext *context = op.getContext();
        auto [least, greatest] = std::ranges::minmax(steps.asArrayRef());
        if (!stepsAgree(EpsAttr::getPerTensor(context, least),
                        EpsAttr::getPerTensor(context, greatest), term.range))
          return std::nullopt;
        return EpsFactor{std::nullopt, DenseF64ArrayAttr::get(
                                           context, (least + greatest) / 2)};
      });
}

Grid qtensor::sumTerms(DimRuleOpInterface op, Grid term) {
  DimRule rule = *op.getDimRule();
  Size count = getProduct(rule.getReductionSizes());
  // Padding, and a run-time size below its bound, stand for terms of zero.
  if (rule.isPadded() || !count.isStatic())
    term.range = term.range.hull({});
  int64_t most = count.getUpperBound();
  term.range = term.range * Interval{most, most};
  term = dropReducedFactors(op, term);
  return Grid::get(term.eps, term.range);
}

Grid qtensor::scaleGrid(Grid grid, const NDArray &constant) {
  if (!grid || !constant.isFinite())
    return Grid::none();
  // A constant is itself on a grid: its magnitude times -1, 0 or 1.
  NDArray steps = constant.map([](double c) { return c ? std::abs(c) : 1.0; });
  auto [least, greatest] = constant.getBounds();
  auto sign = [](double c) -> int64_t { return (c > 0) - (c < 0); };
  return multiplyGrids(
      grid, Grid::get(EpsAttr::fromSteps(grid.eps.getContext(), steps),
                      {sign(least), sign(greatest)}));
}

std::optional<Interval> qtensor::locateOnGrid(const NDArray &values,
                                              EpsAttr eps) {
  NDArray counts = values / eps.getSteps(values.getRank());
  if (!llvm::all_of(counts.getValues(),
                    [](double count) { return snapToWhole(count); }))
    return std::nullopt;
  auto [low, high] = counts.getBounds();
  return Interval{*snapToWhole(low), *snapToWhole(high)};
}

Grid qtensor::refineGrid(Grid coarse, Grid fine, int64_t rank) {
  NDArray ratios = coarse.eps.getSteps(rank) / fine.eps.getSteps(rank);
  std::optional<Interval> multiples =
      locateOnGrid(coarse.eps.getSteps(rank), fine.eps);
  if (!multiples)
    return Grid::none();
  // As with steps that agree, no `n` may tell the two apart.
  double drift =
      ratios.map([](double r) { return r - std::nearbyint(r); }).getMagnitude();
  if (drift * static_cast<double>(coarse.range.getMagnitude()) >= 0.5)
    return Grid::none();
  return Grid::get(fine.eps, coarse.range * *multiples);
}

std::optional<SmallVector<Grid>> qtensor::getCopiedGrids(Operation *op) {
  if (getTensorType(op->getResult(0)).hasHalves())
    return std::nullopt;
  SmallVector<Grid> grids;
  EpsAttr constantEps = getEpsOfConstants(op);
  for (OpOperand &operand : getCopiedOperands(op)) {
    if (grids.emplace_back(getGrid(operand.get())))
      continue;
    std::optional<NDArray> constant =
        constantEps ? getUnbroadcastElements(operand.get()) : std::nullopt;
    std::optional<Interval> range =
        constant ? locateOnGrid(*constant, constantEps) : std::nullopt;
    if (!range)
      return std::nullopt;
    grids.back() = Grid::get(constantEps, *range);
  }
  return grids;
}

Grid qtensor::getHull(ArrayRef<Grid> grids) {
  Grid hull = grids.front();
  for (Grid grid : grids) {
    hull.range = hull.range.hull(grid.range);
    if (grid.zeroPoint != hull.zeroPoint)
      hull.zeroPoint = 0;
  }
  return hull;
}

Grid qtensor::joinGrids(const std::optional<SmallVector<Grid>> &grids) {
  if (!grids)
    return Grid::none();
  Grid hull = getHull(*grids);
  return llvm::all_of(*grids,
                      [&](Grid grid) {
                        return stepsAgree(hull.eps, grid.eps, hull.range);
                      })
             ? hull
             : Grid::none();
}

bool qtensor::variesAlong(EpsAttr eps, int64_t axis) {
  return llvm::any_of(eps.getFactors(), [&](const EpsFactor &factor) {
    return factor.axis == axis;
  });
}

EpsAttr qtensor::getEpsOfConstants(Operation *op) {
  for (OpOperand &operand : getCopiedOperands(op)) {
    EpsAttr eps = getGrid(operand.get()).eps;
    if (!eps)
      continue;
    auto concat = dyn_cast<ConcatOp>(op);
    if (concat && variesAlong(eps, concat.getAxis()))
      return EpsAttr::getPerTensor(op->getContext(),
                                   eps.getFactors().front().steps[0]);
    return eps;
  }
  // Joined constants are just constants, but a choice between two numbers is
  // how a model spells a quantizer of one bit.
  if (!isa<SelectOp>(op))
    return {};
  double smallest = HUGE_VAL;
  bool areWhole = true;
  for (OpOperand &operand : getCopiedOperands(op)) {
    std::optional<NDArray> constant = getUnbroadcastElements(operand.get());
    for (double value : constant ? constant->getValues() : ArrayRef<double>()) {
      areWhole &= value == std::trunc(value);
      smallest = value == 0 ? smallest : std::min(smallest, std::abs(value));
    }
  }
  return EpsAttr::getPerTensor(op->getContext(), areWhole ? 1 : smallest);
}
