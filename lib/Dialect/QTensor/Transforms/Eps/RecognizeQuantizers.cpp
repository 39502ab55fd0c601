//===- RecognizeQuantizers.cpp - Find quantizers in plain arithmetic ------===//
//
// A rounding whose results are bounded, by limits before it or after it, is a
// quantizer of scale 1. The arithmetic around it stays as the model wrote it,
// which keeps each front end's bits, and the eps laws find the step from there.
//
//===----------------------------------------------------------------------===//

#include "../DeclaredGrids.h"
#include "../MonotonicOp.h"
#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <cmath>

namespace mlir::qtensor {
#define GEN_PASS_DEF_RECOGNIZEQUANTIZERSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// A grid that has been declared or inferred is not ours to change.
static bool isOpen(Value value) { return !getGrid(value).isInferred; }

//===----------------------------------------------------------------------===//
// Spellings of a clamp, and the straight-through estimator
//===----------------------------------------------------------------------===//

static LogicalResult replaceWithClamp(Operation *op, Value input, double min,
                                      double max, PatternRewriter &rewriter) {
  QTensorType type = getTensorType(op->getResult(0));
  if (!isOpen(op->getResult(0)) || !(min <= max) ||
      getTensorType(input).getSizes() != type.getSizes())
    return failure();
  rewriter.replaceOpWithNewOp<ClampOp>(op, type, input, min, max);
  return success();
}

/// Matches `where(x > c, c, x)` and `where(c > x, c, x)`.
static LogicalResult selectToClamp(SelectOp op, PatternRewriter &rewriter) {
  auto compare = op.getCondition().getDefiningOp<CompareOp>();
  std::optional<double> bound = getSplatValue(op.getIfTrue());
  if (!compare || !bound || compare.getRelation() == Relation::Equal ||
      compare.getRelation() == Relation::NotEqual)
    return failure();
  Value x = op.getIfFalse();
  if (compare.getLhs() == x && getSplatValue(compare.getRhs()) == bound)
    return replaceWithClamp(op, x, -HUGE_VAL, *bound, rewriter);
  if (compare.getRhs() == x && getSplatValue(compare.getLhs()) == bound)
    return replaceWithClamp(op, x, *bound, HUGE_VAL, rewriter);
  return failure();
}

template <typename OpTy>
static LogicalResult extremumToClamp(OpTy op, PatternRewriter &rewriter) {
  constexpr bool kRaises = std::is_same_v<OpTy, MaximumOp>;
  for (unsigned side : {0, 1})
    if (std::optional<double> bound = getSplatValue(op->getOperand(1 - side)))
      return replaceWithClamp(op, op->getOperand(side),
                              kRaises ? *bound : -HUGE_VAL,
                              kRaises ? HUGE_VAL : *bound, rewriter);
  return failure();
}

static bool isRounded(Value value) {
  auto chain = MonotonicOp::matchChain(value, [](auto &) { return true; });
  return isa_and_present<RoundOp, QuantizeOp>(
      (chain.empty() ? value : chain.front().getInput()).getDefiningOp());
}

/// Matches `x + (q - x)`, which gives `q` the gradient of `x` in training.
static LogicalResult skipStraightThrough(AddOp op, PatternRewriter &rewriter) {
  for (unsigned side : {0, 1}) {
    auto difference = op->getOperand(side).getDefiningOp<AddOp>();
    auto negated =
        difference ? difference.getRhs().getDefiningOp<MulOp>() : MulOp();
    if (!negated || negated.getLhs() != op->getOperand(1 - side) ||
        getSplatValue(negated.getRhs()) != -1 ||
        !isRounded(difference.getLhs()) ||
        difference.getLhs().getType() != op.getType())
      continue;
    rewriter.replaceOp(op, difference.getLhs());
    return success();
  }
  return failure();
}

/// Whether `value` is made of roundings, by ops that keep numbers whole.
static bool isWhole(Value value, int depth = 0) {
  constexpr int kMaxDepth = 4;
  if (std::optional<double> number = getSplatValue(value))
    return *number == std::trunc(*number);
  Operation *op = value.getDefiningOp();
  if (isa_and_present<RoundOp, CompareOp>(op))
    return true;
  return depth < kMaxDepth && isa_and_present<AddOp, MulOp, SelectOp>(op) &&
         llvm::all_of(
             op->getOperands().drop_front(isa<SelectOp>(op)),
             [&](Value operand) { return isWhole(operand, depth + 1); });
}

/// Marks the result of a rounding of the model's own, such as
/// `sign(x) * floor(abs(x))`, by rounding it again in front of its clamp.
static LogicalResult markCustomRounding(ClampOp op, PatternRewriter &rewriter) {
  Value input = op.getInput();
  if (!isOpen(input) || !op.getMin() || !op.getMax() ||
      !isa_and_present<MulOp, SelectOp>(input.getDefiningOp()) ||
      isRounded(input) || !isWhole(input))
    return failure();
  Value rounded = RoundOp::create(rewriter, op.getLoc(), input.getType(),
                                  Rounding::NearestEven, input);
  rewriter.modifyOpInPlace(op, [&] { op.getInputMutable().assign(rounded); });
  return success();
}

//===----------------------------------------------------------------------===//
// Bounded roundings
//===----------------------------------------------------------------------===//

namespace {
/// The least and the greatest result of a rounding, for each channel.
struct Bounds {
  NDArray low;
  NDArray high;

  static Bounds getInfinite(int64_t rank) {
    return {NDArray::scalar(rank, -HUGE_VAL), NDArray::scalar(rank, HUGE_VAL)};
  }
  Bounds map(function_ref<NDArray(const NDArray &)> fn) const {
    return {fn(low), fn(high)};
  }
};
} // namespace

/// Returns the ops from `op`'s result on to the first clamp, if nothing else
/// sees the values in between.
static SmallVector<MonotonicOp, 0> findChainToClamp(RoundOp op) {
  SmallVector<MonotonicOp, 0> chain;
  for (Operation *last = op; last->hasOneUse();) {
    last = *last->user_begin();
    std::optional<MonotonicOp> link = MonotonicOp::match(last);
    if (!link || isa<MaximumOp, MinimumOp>(last))
      break;
    chain.push_back(std::move(*link));
    // An int32 that wraps has a clamp of its own, which bounds no code.
    constexpr double kWide = 0x1p30;
    auto clamp = dyn_cast<ClampOp>(last);
    if (clamp &&
        (clamp.getBounds().first > -kWide || clamp.getBounds().second < kWide))
      return chain;
  }
  return {};
}

/// Returns the whole numbers that `chain` takes to the bounds of its clamp.
static std::optional<Bounds> invertChain(ArrayRef<MonotonicOp> chain,
                                         int64_t rank) {
  auto [min, max] = cast<ClampOp>(chain.back().op).getBounds();
  Bounds bounds{NDArray::scalar(rank, min), NDArray::scalar(rank, max)};
  for (const MonotonicOp &link : llvm::reverse(chain))
    if (link.constant)
      bounds = bounds.map([&](const NDArray &values) {
        if (isa<AddOp>(link.op))
          return values - *link.constant;
        return isa<MulOp>(link.op) ? values / *link.constant
                                   : values * *link.constant;
      });
  for (double &bound :
       llvm::concat<double>(bounds.low.getValues(), bounds.high.getValues())) {
    if (!std::isinf(bound) && !snapToWhole(bound))
      return std::nullopt;
    bound = std::nearbyint(bound);
  }
  return bounds;
}

/// Returns the quantizer with just these bounds, if there is one. Channels may
/// differ in their zero point, but not in their number of codes.
static QuantizerAttr getQuantizer(RoundOp op, const Bounds &bounds) {
  NDArray spans = bounds.high - bounds.low;
  NDArray lows = bounds.low.broadcastTo(spans.getShape()).unbroadcast();
  std::optional<double> span = spans.getSplatValue();
  if (!span || !lows.isVector() ||
      !(*span + lows.getMagnitude() <= QuantizerAttr::kMaxCode))
    return {};
  std::optional<int64_t> axis = lows.getFirstLongAxis();
  double minCode = axis ? 0 : lows.getValues().front();
  SmallVector<int64_t> zeroPoints(
      lows.map([&](double low) { return minCode - low; }).getValues());
  Builder builder(op);
  return QuantizerAttr::get(
      op.getContext(), Formula::RoundThenShift, axis,
      builder.getDenseF32ArrayAttr(SmallVector<float>(zeroPoints.size(), 1)),
      builder.getDenseI64ArrayAttr(zeroPoints), static_cast<int64_t>(minCode),
      static_cast<int64_t>(minCode + *span), op.getRounding());
}

static LogicalResult roundToQuantize(RoundOp op, PatternRewriter &rewriter) {
  // A quantizer may miss a boundary, which a quotient of integers must not.
  auto quotient = op.getInput().getDefiningOp<DivOp>();
  if (!isOpen(op) || (op->hasAttr(QTensorDialect::kExactAttrName) && quotient &&
                      !isShift(quotient)))
    return failure();
  int64_t rank = op.getType().getRank();
  auto before =
      MonotonicOp::matchChain(op.getInput(), [](auto &) { return true; });
  Bounds bounds = Bounds::getInfinite(rank);
  for (const MonotonicOp &link : before)
    bounds = bounds.map([&](auto &x) { return link.evaluate(x).roundToF32(); });
  bounds = bounds.map([&](auto &x) { return evaluatePointwise(op, x); });

  SmallVector<MonotonicOp, 0> after = findChainToClamp(op);
  std::optional<Bounds> limits =
      after.empty() ? std::nullopt : invertChain(after, rank);
  if (limits)
    bounds = bounds.map([&](const NDArray &x) {
      return NDArray::zip(NDArray::zip(x, limits->low, getMaximum),
                          limits->high, getMinimum);
    });

  // Where no quantizer has these bounds, the limits stay, inside a wider one.
  QuantizerAttr quantizer = getQuantizer(op, bounds);
  bool isTight = static_cast<bool>(quantizer);
  if (!isTight)
    quantizer = getQuantizer(
        op, {NDArray::scalar(rank, bounds.low.getBounds().first),
             NDArray::scalar(rank, bounds.high.getBounds().second)});
  if (!quantizer || (!isTight && limits))
    return failure();

  // All of the ops rise, so the quantizer's bounds do the work of the limits.
  Value input = op.getInput();
  auto *first = llvm::find_if(before, std::mem_fn(&MonotonicOp::isLimit));
  if (isTight && first != before.end()) {
    input = first->getInput();
    for (const MonotonicOp &link : llvm::make_range(first, before.end()))
      input = link.isLimit() ? input : link.cloneOnto(rewriter, input);
  }
  if (limits)
    rewriter.replaceOp(after.back().op, after.back().getInput());
  rewriter.replaceOpWithNewOp<QuantizeOp>(op, op.getType(), input, quantizer);
  return success();
}

static LogicalResult recognizeQuantizers(func::FuncOp function) {
  // A label would hide a spelling, and folding could drop a dim from a tensor.
  if (hasLabelOps(function))
    return success();
  DeclaredGridKeeper keeper(function);
  MLIRContext *context = function.getContext();
  RewritePatternSet spellings(context), roundings(context);
  spellings.add(selectToClamp)
      .add(extremumToClamp<MaximumOp>)
      .add(extremumToClamp<MinimumOp>)
      .add(mergeClamps)
      .add(skipStraightThrough)
      .add(markCustomRounding);
  roundings.add(roundToQuantize);
  auto config = GreedyRewriteConfig().setUseTopDownTraversal();
  if (failed(applyPatternsGreedily(function, std::move(spellings), config)))
    return failure();
  return applyPatternsGreedily(function, std::move(roundings), config);
}

namespace {
struct RecognizeQuantizers final
    : qtensor::impl::RecognizeQuantizersPassBase<RecognizeQuantizers> {
  void runOnOperation() override {
    if (failed(transformFunctions(getOperation(), Precondition::None,
                                  recognizeQuantizers)))
      signalPassFailure();
  }
};
} // namespace
