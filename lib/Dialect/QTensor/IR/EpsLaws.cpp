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

/// Returns the grid of an operand in terms of the op's loops, the first of
/// which are the result's axes. Eps is lost if it varies along a window.
static Grid getAlignedGrid(DimRuleOpInterface op, unsigned operand) {
  DimRule rule = *op.getDimRule();
  return moveFactors(getGrid(op->getOperand(operand)),
                     [&](int64_t axis, DenseF64ArrayAttr steps) {
                       return moveToLoop(rule, operand, axis, steps);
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

/// Takes the factors on `op`'s reduction loops out of `term`. Eps is lost
/// unless it is the same all along them.
static Grid dropReducedFactors(DimRuleOpInterface op, Grid term) {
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

/// Returns the grid of a sum, over `op`'s reduction loops, of terms on `term`.
static Grid sumTerms(DimRuleOpInterface op, Grid term) {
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

/// Returns each element's `n`, if `value` is a quantized constant.
static std::optional<NDArray> getConstantCounts(Value value) {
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

static Grid inferContractionGrid(DimRuleOpInterface op) {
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

/// Returns the grid of values on `grid` times `constant`, which may vary along
/// one axis.
static Grid scaleGrid(Grid grid, const NDArray &constant) {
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

/// Returns the range of `values / eps`, if all of those are whole.
static std::optional<Interval> locateOnGrid(const NDArray &values,
                                            EpsAttr eps) {
  NDArray counts = values / eps.getSteps(values.getRank());
  if (!llvm::all_of(counts.getValues(),
                    [](double count) { return snapToWhole(count); }))
    return std::nullopt;
  auto [low, high] = counts.getBounds();
  return Interval{*snapToWhole(low), *snapToWhole(high)};
}

/// Returns `coarse` in steps of `fine`, if those divide its own.
static Grid refineGrid(Grid coarse, Grid fine, int64_t rank) {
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

/// Returns the grids of the operands that `op` copies from, if all have one. A
/// constant takes the step of the others.
static std::optional<SmallVector<Grid>> getCopiedGrids(Operation *op) {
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

/// Returns the hull of `grids`, which keeps a zero point that they all share.
static Grid getHull(ArrayRef<Grid> grids) {
  Grid hull = grids.front();
  for (Grid grid : grids) {
    hull.range = hull.range.hull(grid.range);
    if (grid.zeroPoint != hull.zeroPoint)
      hull.zeroPoint = 0;
  }
  return hull;
}

/// Returns the grid that holds all of `grids`, if their steps agree.
static Grid joinGrids(const std::optional<SmallVector<Grid>> &grids) {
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

static bool variesAlong(EpsAttr eps, int64_t axis) {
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

Grid SelectOp::inferGrid() { return joinGrids(getCopiedGrids(*this)); }

Grid CompareOp::inferGrid() {
  return Grid::get(EpsAttr::getPerTensor(getContext(), 1), {0, 1});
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

Grid PoolOp::inferGrid() {
  Grid input = getAlignedGrid(*this, 0);
  return getKind() == PoolKind::Max ? dropReducedFactors(*this, input)
                                    : sumTerms(*this, input);
}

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
