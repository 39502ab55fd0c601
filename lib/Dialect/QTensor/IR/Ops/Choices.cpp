//===- Choices.cpp - maximum, minimum, clamp, compare and select ----------===//

#include "OpSupport.h"

#include "../OpSyntax.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Drops a choice between a tensor and itself.
template <typename OpTy>
static LogicalResult dropIdleChoice(OpTy op, PatternRewriter &rewriter) {
  MutableArrayRef<OpOperand> choices = op.getCopiedOperands();
  if (choices.front().get() != choices.back().get())
    return failure();
  return replaceIfSameType(op, choices.front().get(), rewriter);
}

//===----------------------------------------------------------------------===//
// maximum and minimum
//===----------------------------------------------------------------------===//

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

NDArray MaximumOp::evaluateInDouble(OperandArrays arrays) {
  return NDArray::zip(*arrays[0], *arrays[1], getMaximum);
}

void MaximumOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                            MLIRContext *) {
  patterns.add(dropIdleChoice<MaximumOp>);
}

Grid MinimumOp::inferGrid() {
  return inferExtremumGrid(*this,
                           [](auto a, auto b) { return std::min(a, b); });
}

NDArray MinimumOp::evaluateInDouble(OperandArrays arrays) {
  return NDArray::zip(*arrays[0], *arrays[1], getMinimum);
}

void MinimumOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                            MLIRContext *) {
  patterns.add(dropIdleChoice<MinimumOp>);
}

//===----------------------------------------------------------------------===//
// clamp
//===----------------------------------------------------------------------===//

void ClampOp::build(OpBuilder &builder, OperationState &state, Type type,
                    Value input, double min, double max) {
  auto getBound = [&](double bound, double absent) {
    return bound == absent ? FloatAttr()
                           : builder.getF32FloatAttr(static_cast<float>(bound));
  };
  build(builder, state, type, input, getBound(min, -HUGE_VAL),
        getBound(max, HUGE_VAL));
}

ParseResult qtensor::parseBound(OpAsmParser &parser, FloatAttr &bound) {
  return parser.parseAttribute(bound, parser.getBuilder().getF32Type());
}

void qtensor::printBound(OpAsmPrinter &printer, Operation *, FloatAttr bound) {
  if (bound.getValue().isFinite())
    printer << formatF32(bound.getValue().convertToFloat());
  else
    printer.printAttributeWithoutType(bound);
}

std::pair<double, double> ClampOp::getBounds() {
  return {getMin() ? getMinAttr().getValueAsDouble() : -HUGE_VAL,
          getMax() ? getMaxAttr().getValueAsDouble() : HUGE_VAL};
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

NDArray ClampOp::evaluateInDouble(OperandArrays arrays) {
  auto [min, max] = getBounds();
  return arrays[0]->map([&](double x) { return std::clamp(x, min, max); });
}

Homogeneity ClampOp::getHomogeneity() {
  auto scalesToItself = [](double x) { return x == 0 || std::isinf(x); };
  auto [min, max] = getBounds();
  if (!scalesToItself(min) || !scalesToItself(max))
    return {};
  return {getInputMutable(), /*isPerOperand=*/false,
          /*needsPositiveFactor=*/true};
}

LogicalResult ClampOp::verify() {
  // clamp_c2
  auto [min, max] = getBounds();
  if (!(min <= max))
    return emitOpError("needs bounds that are numbers, with min <= max");
  return success();
}

OpFoldResult ClampOp::fold(FoldAdaptor) {
  return getMin() || getMax() ? Value() : ifSameType(*this, getInput());
}

LogicalResult qtensor::mergeClamps(ClampOp op, PatternRewriter &rewriter) {
  auto inner = op.getInput().getDefiningOp<ClampOp>();
  if (!inner || !inner->hasOneUse() || getGrid(inner) != getGrid(op) ||
      getGrid(op))
    return failure();
  auto [min, max] = op.getBounds();
  auto [innerMin, innerMax] = inner.getBounds();
  rewriter.replaceOpWithNewOp<ClampOp>(op, op.getType(), inner.getInput(),
                                       std::clamp(innerMin, min, max),
                                       std::clamp(innerMax, min, max));
  return success();
}

void ClampOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                          MLIRContext *) {
  patterns.add(mergeClamps);
}

//===----------------------------------------------------------------------===//
// compare
//===----------------------------------------------------------------------===//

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

NDArray CompareOp::evaluateInDouble(OperandArrays arrays) {
  Relation relation = getRelation();
  return NDArray::zip(*arrays[0], *arrays[1], [&](double lhs, double rhs) {
    return holds(relation, lhs, rhs);
  });
}

//===----------------------------------------------------------------------===//
// select
//===----------------------------------------------------------------------===//

Grid SelectOp::inferGrid() {
  std::optional<SmallVector<Grid>> grids = getCopiedGrids(*this);
  Grid joined = joinGrids(grids), condition = getGrid(getCondition());
  if (joined && condition && condition.range.getCount() == 1)
    joined.range = (*grids)[condition.range.low == 0].range;
  return joined;
}

NDArray SelectOp::evaluateInDouble(OperandArrays arrays) {
  return NDArray::select(*arrays[0], *arrays[1], *arrays[2]);
}

MutableArrayRef<OpOperand> SelectOp::getCopiedOperands() {
  return (*this)->getOpOperands().drop_front();
}

static LogicalResult decideChoice(SelectOp op, PatternRewriter &rewriter) {
  std::optional<double> stored = getSplatValue(op.getCondition());
  if (!stored)
    return failure();
  QTensorType type = op.getCondition().getType();
  auto zero =
      static_cast<double>(type.hasCodes() ? type.getGrid().zeroPoint : 0);
  return replaceIfSameType(
      op, *stored != zero ? op.getIfTrue() : op.getIfFalse(), rewriter);
}

void SelectOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                           MLIRContext *) {
  patterns.add(dropIdleChoice<SelectOp>).add(decideChoice);
}
