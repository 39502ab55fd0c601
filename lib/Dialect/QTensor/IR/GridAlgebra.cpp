//===- GridAlgebra.cpp - What the eps laws are built from -----------------===//

#include "GridAlgebra.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

Grid qtensor::moveFactors(Grid grid, function_ref<std::optional<EpsFactor>(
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

/// Returns the `steps` along one axis of an operand as a factor on one loop.
/// The channels of each group of a convolution must share a step.
static std::optional<EpsFactor> moveToLoop(const DimRule &rule,
                                           unsigned operand, int64_t axis,
                                           DenseF64ArrayAttr steps) {
  if (std::optional<unsigned> loop = rule.getLoop(operand, axis))
    return EpsFactor{*loop, steps};
  std::optional<std::pair<unsigned, int64_t>> groups;
  rule.operandMaps[operand].getResult(axis).walk([&](AffineExpr part) {
    if (part.getKind() != AffineExprKind::FloorDiv)
      return;
    auto quotient = cast<AffineBinaryOpExpr>(part);
    groups = {cast<AffineDimExpr>(quotient.getLHS()).getPosition(),
              cast<AffineConstantExpr>(quotient.getRHS()).getValue()};
  });
  if (!groups)
    return std::nullopt;
  auto [loop, outputsPerGroup] = *groups;
  int64_t numGroups = rule.resultAxes[loop].size.getStatic() / outputsPerGroup;
  int64_t length = steps.size() / numGroups;
  SmallVector<double> byOutput;
  for (int64_t group : llvm::seq(numGroups)) {
    if (!llvm::all_equal(steps.asArrayRef().slice(group * length, length)))
      return std::nullopt;
    byOutput.append(outputsPerGroup, steps[group * length]);
  }
  return EpsFactor{loop, DenseF64ArrayAttr::get(steps.getContext(), byOutput)};
}

Grid qtensor::getAlignedGrid(DimRuleOpInterface op, unsigned operand) {
  DimRule rule = *op.getDimRule();
  return moveFactors(getGrid(op->getOperand(operand)),
                     [&](int64_t axis, DenseF64ArrayAttr steps) {
                       return moveToLoop(rule, operand, axis, steps);
                     });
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
  Size count = getProduct(rule.reductionSizes);
  // Padding, and a run-time size below its bound, stand for terms of zero.
  if (rule.isPadded() || !count.isStatic())
    term.range = term.range.hull({});
  int64_t most = count.getUpperBound();
  term.range = term.range * Interval{most, most};
  term = dropReducedFactors(op, term);
  return Grid::get(term.eps, term.range);
}

std::optional<NDArray> qtensor::getConstantCounts(Value value) {
  if (auto quantize = value.getDefiningOp<QuantizeOp>()) {
    std::optional<NDArray> reals = getConstantElements(quantize.getInput());
    return reals ? std::optional(quantize.getQuantizer().quantize(*reals))
                 : std::nullopt;
  }
  if (auto dequantize = value.getDefiningOp<DequantizeOp>())
    value = dequantize.getInput();
  if (!getTensorType(value).hasCodes() || getGrid(value).zeroPoint != 0)
    return std::nullopt;
  return getConstantElements(value);
}

/// Returns the range of the sums of constant `weights` times any `n` in
/// `input`.
static Interval boundWeightedSums(const DimRule &rule, AffineMap map,
                                  const NDArray &weights, Interval input) {
  // The elements come in runs that belong to one sum.
  SmallVector<int64_t> shape(weights.getShape());
  for (auto [axis, size] : llvm::enumerate(shape))
    if (map.getDimPosition(axis) >= rule.resultAxes.size())
      size = 1;
  size_t numOuterAxes = shape.size();
  while (numOuterAxes > 0 && shape[numOuterAxes - 1] == 1)
    --numOuterAxes;
  ArrayRef<int64_t> outer = weights.getShape().take_front(numOuterAxes);
  int64_t length = weights.size() / ShapedType::getNumElements(outer);

  NDArray positive(ArrayRef(shape).take_front(numOuterAxes));
  NDArray negative = positive;
  ArrayRef<double> rest = weights.getValues();
  forEachIndex(outer, [&](ArrayRef<int64_t> index) {
    double above = 0, below = 0;
    for (double weight : rest.take_front(length)) {
      above += std::max(weight, 0.0);
      below += std::min(weight, 0.0);
    }
    positive.at(index) += above;
    negative.at(index) += below;
    rest = rest.drop_front(length);
  });
  auto times = [](const NDArray &sums, int64_t n) {
    return sums.map([&](double sum) { return sum * static_cast<double>(n); });
  };
  NDArray lows = times(positive, input.low) + times(negative, input.high);
  NDArray highs = times(positive, input.high) + times(negative, input.low);
  return {static_cast<int64_t>(lows.getBounds().first),
          static_cast<int64_t>(highs.getBounds().second)};
}

Grid qtensor::inferContractionGrid(DimRuleOpInterface op) {
  Grid sum =
      sumTerms(op, multiplyGrids(getAlignedGrid(op, 0), getAlignedGrid(op, 1)));
  if (!sum)
    return sum;
  DimRule rule = *op.getDimRule();
  for (unsigned side : {1, 0}) {
    std::optional<NDArray> weights = getConstantCounts(op->getOperand(side));
    if (!weights || !rule.operandMaps[side].isProjectedPermutation() ||
        (side == 0 && rule.isPadded()))
      continue;
    Interval input = getGrid(op->getOperand(1 - side)).range;
    sum.range = boundWeightedSums(rule, rule.operandMaps[side], *weights,
                                  rule.isPadded() ? input.hull({}) : input);
    break;
  }
  return sum;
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
  SmallVector<Grid> grids;
  EpsAttr constantEps = getEpsOfConstants(op);
  for (OpOperand &operand : getCopiedOperands(op)) {
    if (grids.emplace_back(getGrid(operand.get())))
      continue;
    std::optional<NDArray> constant = getUnbroadcastElements(operand.get());
    std::optional<Interval> range = constant && constantEps
                                        ? locateOnGrid(*constant, constantEps)
                                        : std::nullopt;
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
