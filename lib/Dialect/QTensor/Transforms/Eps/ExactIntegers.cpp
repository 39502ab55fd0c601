//===- ExactIntegers.cpp - Keep integers exact, or check them -------------===//

#include "ExactIntegers.h"

#include "GridBuilder.h"
#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

/// Up to this, f32 holds every integer, and rounds no other to one of those.
constexpr int64_t kMaxInF32 = (1 << 24) - 1;
/// A grid has room for the sum of three of these.
constexpr int64_t kMaxTerm = Interval::kLimit / 4;

/// Returns the largest magnitude on the grid of `value`.
static double getLargest(Value value) {
  Grid grid = getGrid(value);
  return grid.eps.getSteps(getTensorType(value).getRank()).getMagnitude() *
         static_cast<double>(grid.range.getMagnitude());
}

static Type getCastType(Operation *op) {
  auto type = op->getAttrOfType<TypeAttr>(QTensorDialect::kCastAttrName);
  return type && isa<RoundOp>(op) ? type.getValue() : Type();
}

static Operation *getOnlyUser(Operation *op) {
  return op->hasOneUse() ? *op->user_begin() : nullptr;
}

//===----------------------------------------------------------------------===//
// Run-time checks
//===----------------------------------------------------------------------===//

/// Makes the run fail where `flags` is set, unless a `select` then drops that
/// element of the result of `op`. Models rely on that, as in
/// `where(n > 0, log(n).long() + 1, 0)`.
static void failIfUsed(Operation *op, Value flags, const Twine &message) {
  Operation *last = nullptr;
  for (Operation *link = op; isPointwise(link) && link->hasOneUse();) {
    OpOperand &use = *link->use_begin();
    link = use.getOwner();
    if (link->getBlock() != op->getBlock())
      break;
    auto select = dyn_cast<SelectOp>(link);
    if (!select || !isPointwise(select) || !isCopied(use))
      continue;
    // The grids of the new ops are inferred when their turn comes.
    GridBuilder b(op->getLoc(), link->getBlock(), ++link->getIterator());
    std::array sides{flags, b.number(flags, 0)};
    if (&use == &select.getIfFalseMutable())
      std::swap(sides[0], sides[1]);
    flags = b.create<SelectOp>(select.getCondition(), sides[0], sides[1]);
    last = flags.getDefiningOp();
  }
  GridBuilder(op->getLoc(), op->getBlock(),
              last ? ++last->getIterator() : op->getIterator())
      .failIf(flags, FailIfOp::prefixLine(op->getLoc(), message));
}

static std::string describeLimit(double magnitude) {
  return llvm::formatv("an integer is beyond {0:F0}, the most that this op can "
                       "compute with exactly, or was cast from NaN or an "
                       "infinity",
                       magnitude);
}

/// Returns where `value` is beyond `magnitude`, which f32 holds.
static Value isBeyond(GridBuilder &b, Value value, double magnitude) {
  Value above = b.isAbove(value, b.number(value, magnitude));
  return b.emit<MaximumOp>(above,
                           b.isAbove(b.number(value, -magnitude), value));
}

/// Makes `use` read the same integers with eps 1.
void ExactIntegers::giveUnitSteps(OpOperand &use) {
  Value value = use.get();
  if (getGrid(value).hasUnitSteps())
    return;
  GridBuilder b(use.getOwner());
  if (std::optional<NDArray> known = getUnbroadcastElements(value);
      known && known->getMagnitude() <= kHugeInteger) {
    use.set(GridBuilder::infer(
        b.broadcastTo(b.integers(*known), getTensorType(value).getSizes())));
    return;
  }
  if (getGrid(value) && getLargest(value) <= Interval::kLimit)
    return use.set(b.emit<RoundOp>(Rounding::NearestEven, value));
  // These are in f32, which may have rounded larger ones.
  failIfUsed(use.getOwner(), isBeyond(b, value, kMaxInF32),
             describeLimit(kMaxInF32));
  use.set(b.encode(value, {-kMaxInF32, kMaxInF32}));
}

/// Makes `use` read integers of eps 1 up to about `magnitude`, and the run fail
/// on larger ones.
void ExactIntegers::narrow(OpOperand &use, int64_t magnitude) {
  giveUnitSteps(use);
  Value value = use.get();
  if (getGrid(value).range.getMagnitude() <= magnitude)
    return;
  // The bounds of a clamp are f32.
  auto bound = static_cast<float>(magnitude);
  if (static_cast<int64_t>(bound) > magnitude)
    bound = std::nextafter(bound, 0.0F);
  Operation *op = use.getOwner();
  if (getConstantNumbers(value)) {
    ++numErrors;
    emitError(op->getLoc())
        << "this constant is too large to compute with: an integer may have at "
           "most 48 bits, and 24 if it is divided by a tensor";
  }
  GridBuilder b(op);
  failIfUsed(op, isBeyond(b, value, bound), describeLimit(bound));
  Builder attributes(op);
  use.set(b.emit<ClampOp>(value, attributes.getF32FloatAttr(-bound),
                          attributes.getF32FloatAttr(bound)));
  if (unbounded.contains(value))
    unbounded.insert(use.get());
}

//===----------------------------------------------------------------------===//
// Huge integers
//===----------------------------------------------------------------------===//

/// Whether the result of `op` holds elements of `use`, or their negatives, as
/// on the way to a minimum.
static bool passesOn(OpOperand &use) {
  Operation *op = use.getOwner();
  if (op->getNumResults() != 1 || !getGrid(op->getResult(0)))
    return false;
  if (!isa<MulOp>(op))
    return isCopied(use) || isa<ClampOp>(op);
  std::optional<NDArray> factor = getConstantElements(op->getOperand(1));
  return !op->hasAttr(QTensorDialect::kExactAttrName) && factor &&
         factor->getSplatValue() == -1;
}

/// A huge integer is right as long as only its order matters.
void ExactIntegers::checkForHugeOperands(Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    bool isCondition = isa<SelectOp>(op) && !isCopied(use);
    if (!mayBeHuge.contains(use.get()) || passesOn(use) || isCondition ||
        isa<ArgsortOp, CompareOp, WhileOp, YieldOp>(op))
      continue;
    narrow(use, isa<AddOp>(op) ? kMaxTerm : kHugeInteger - 1);
    if (op->getNumResults() == 1 && getGrid(op->getResult(0)).isInferred)
      GridBuilder::infer(op->getResult(0));
  }
}

void ExactIntegers::noteResult(Operation *op) {
  if (op->getNumResults() != 1 ||
      isa<WhileOp, ArgsortOp, CompareOp, QuantizeOp>(op))
    return;
  Value result = op->getResult(0);
  if (!getGrid(result))
    return;
  bool reachesHuge = getGrid(result).range.getMagnitude() == kHugeInteger;
  if (reachesHuge && isa<DequantizeOp>(op))
    mayBeHuge.insert(result);
  for (OpOperand &use : op->getOpOperands()) {
    if (reachesHuge && mayBeHuge.contains(use.get()) && passesOn(use))
      mayBeHuge.insert(result);
    if (unbounded.contains(use.get()))
      unbounded.insert(result);
  }
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// Whether `op` is part of one sum of integers times constants, which is then
/// quantized, shifted or made a float. That is exact with no grid of its own.
static bool isPartOfRescale(Operation *op) {
  auto isAffine = [](Operation *link) {
    return isa<AddOp>(link) || (isa<MulOp, DivOp>(link) &&
                                getConstantElements(link->getOperand(1)));
  };
  Value result = op->getResult(0);
  // Past this, an int64 would wrap.
  if (!isAffine(op) || (getGrid(result) && getLargest(result) >= 0x1p63))
    return false;
  Operation *user = getOnlyUser(op);
  if (isa<MulOp>(op) && getGrid(result) && isa_and_present<DivOp>(user) &&
      isShift(cast<DivOp>(user))) {
    NDArray divisors = *getConstantElements(user->getOperand(1));
    return llvm::all_of(divisors.getValues(), [&](double divisor) {
      return getLargest(result) < kHugeInteger * std::abs(divisor);
    });
  }
  while (user && isAffine(user))
    user = getOnlyUser(user);
  return user && (isa<QuantizeOp>(user) ||
                  isa_and_present<Float32Type>(getCastType(user)));
}

/// Whether the grid of the result of `op` is fit for integers. Steps other than
/// 1 are compared with a tolerance, so only more arithmetic may see them.
static bool hasExactGrid(Operation *op) {
  Value result = op->getResult(0);
  if (!getGrid(result) || getLargest(result) >= kHugeInteger)
    return false;
  Operation *user = getOnlyUser(op);
  return getGrid(result).hasUnitSteps() ||
         (isa<MulOp>(op) && isa_and_present<AddOp, MulOp>(user) &&
          user->hasAttr(QTensorDialect::kExactAttrName));
}

/// Takes a sum, a product, or a sum of products.
void ExactIntegers::keepExact(Operation *op) {
  if (hasExactGrid(op) || isPartOfRescale(op))
    return;
  for (OpOperand &use : op->getOpOperands())
    giveUnitSteps(use);
  GridBuilder::infer(op->getResult(0));
  if (hasExactGrid(op))
    return;

  Size numTerms = getProduct(
      cast<DimRuleOpInterface>(op).getDimRule()->getReductionSizes());
  int64_t room = (kHugeInteger - 1) / numTerms.getUpperBound();
  if (isa<AddOp>(op)) {
    for (OpOperand &use : op->getOpOperands())
      narrow(use, getConstantNumbers(use.get()) ? 2 * kMaxTerm : kMaxTerm);
  } else if (auto scatter = dyn_cast<ScatterOp>(op)) {
    narrow(scatter.getInputMutable(), kMaxTerm);
    narrow(scatter.getSourceMutable(), room / 2);
  } else if (op->getNumOperands() == 1) {
    narrow(op->getOpOperand(0), room);
  } else {
    // A constant keeps its bits. Otherwise the smaller factor gets up to half.
    auto getRank = [](OpOperand *use) {
      return std::pair(!getConstantNumbers(use->get()), getLargest(use->get()));
    };
    OpOperand *first = &op->getOpOperand(0), *second = &op->getOpOperand(1);
    if (getRank(second) < getRank(first))
      std::swap(first, second);
    narrow(*first, getConstantNumbers(first->get())
                       ? room
                       : static_cast<int64_t>(std::sqrt(room)));
    narrow(*second, room / std::max<int64_t>(
                               getGrid(first->get()).range.getMagnitude(), 1));
  }
  GridBuilder::infer(op->getResult(0));
}

//===----------------------------------------------------------------------===//
// Quotients
//===----------------------------------------------------------------------===//

/// Whether one fixed-point product gives the whole part of `op`.
static bool isExactAsProduct(DivOp op) {
  std::optional<NDArray> divisors = getConstantElements(op.getRhs());
  if (!divisors || !getGrid(op))
    return false;
  double largest = getLargest(op.getLhs());
  return isShift(op) ||
         (largest <= 0x1p36 && largest * divisors->getMagnitude() <= 0x1p58);
}

static std::optional<double> getOneDivisor(DivOp op) {
  std::optional<NDArray> divisors = getConstantNumbers(op.getRhs());
  if (!divisors || divisors->size() != 1)
    return std::nullopt;
  // Beyond every dividend, all give the same quotient.
  return std::clamp<double>(divisors->getValues().front(), -kMaxTerm, kMaxTerm);
}

void ExactIntegers::narrowDividend(DivOp op) {
  if (isExactAsProduct(op) || isPartOfRescale(op))
    return;
  // Any other division is done in f32.
  bool isCorrected =
      getOneDivisor(op) && isa_and_present<RoundOp>(getOnlyUser(op));
  narrow(op.getLhsMutable(), isCorrected ? kMaxTerm - 1 : kMaxInF32);
  GridBuilder::infer(op);
}

/// Returns what replaces `op`, or null if it is exact as it is.
Value ExactIntegers::roundQuotient(RoundOp op, DivOp quotient) {
  Value dividend = quotient.getLhs();
  if (isExactAsProduct(quotient) || !getGrid(dividend).hasUnitSteps())
    return {};
  GridBuilder b(op);
  std::optional<double> divisor = getOneDivisor(quotient);
  if (!divisor) {
    int64_t most = getGrid(dividend).range.getMagnitude();
    return b.encode(b.emit<RoundOp>(op.getRounding(), quotient), {-most, most});
  }

  // An estimate is off by 1 at most, which its remainder shows.
  NDArray sizes = NDArray::scalar(op.getType().getRank(), std::abs(*divisor));
  if (*divisor < 0)
    dividend = b.negate(dividend);
  Value size = b.integers(sizes), zero = b.number(dividend, 0);
  auto getRemainder = [&](Value whole) {
    return b.emit<AddOp>(dividend, b.negate(b.emit<MulOp>(whole, size)));
  };
  Value estimate = b.emit<RoundOp>(Rounding::Floor,
                                   b.emit<DivOp>(dividend, b.floats(sizes)));
  Value rest = getRemainder(estimate);
  Value whole = b.emit<AddOp>(estimate, b.isAtLeast(rest, size));
  whole = b.emit<AddOp>(whole, b.negate(b.isAbove(zero, rest)));
  if (op.getRounding() == Rounding::Floor)
    return whole;
  Value isInexact = b.isAbove(getRemainder(whole), zero);
  return b.emit<AddOp>(whole,
                       b.emit<MinimumOp>(isInexact, b.isAbove(zero, dividend)));
}

//===----------------------------------------------------------------------===//
// Casts
//===----------------------------------------------------------------------===//

/// NaN, and whatever does not fit, gives the least integer, as on x86. Returns
/// null if the range shows that all fits.
Value ExactIntegers::castToInteger(RoundOp op, IntegerType type) {
  bool isLong = type.getWidth() == 64;
  // The upper end is the last f32 before the limit.
  Interval range = isLong
                       ? Interval{-kHugeInteger, Interval::kLimit - (1 << 24)}
                       : Interval::of(type);
  if (getGrid(op) && range.contains(getGrid(op).range))
    return {};
  GridBuilder b(op);
  Value whole =
      b.emit<RoundOp>(Rounding::Trunc, b.emit<DropEpsOp>(op.getInput()));
  Value end = b.number(whole, std::ldexp(1, type.getIntOrFloatBitWidth() - 1));
  if (isLong) {
    Value size = b.emit<MaximumOp>(whole, b.negate(whole));
    Value isHuge = b.isAtLeast(size, b.number(size, Interval::kLimit));
    failIfUsed(op, b.emit<MinimumOp>(isHuge, b.isAbove(end, size)),
               "a float is cast to an integer of more than 48 bits");
  }
  Value overflows = b.isAtLeast(whole, end);
  Value result = b.encode(
      b.emit<SelectOp>(overflows, b.number(whole, -HUGE_VAL), whole), range);
  unbounded.insert(result);
  if (isLong)
    mayBeHuge.insert(result);
  return result;
}

/// Whether the last bit of an element of `value` can decide a comparison or a
/// rounding, with nothing but arithmetic on single elements in between.
static bool decidesInteger(Value value) {
  constexpr size_t kMaxVisited = 256;
  SetVector<Operation *> reached(value.user_begin(), value.user_end());
  for (size_t index = 0; index < reached.size(); ++index) {
    Operation *op = reached[index];
    if (hasAnyTrait<IsDiscontinuous>(op) || index == kMaxVisited)
      return true;
    if (joinsRescale(op) || !getCopiedOperands(op).empty())
      reached.insert_range(op->getUsers());
  }
  return false;
}

/// Most integers stay as they are, so that a sum joins the rescale after it.
Value ExactIntegers::castToFloat(RoundOp op) {
  Value input = op.getInput();
  bool mayRound = !getGrid(input) || getGrid(input).isTooWideForF32();
  if (!mayRound || (!unbounded.contains(input) && !decidesInteger(op)))
    return input;
  // A rounding of what has no eps is done in f32.
  GridBuilder b(op);
  return b.emit<RoundOp>(Rounding::NearestEven, b.emit<DropEpsOp>(input));
}

//===----------------------------------------------------------------------===//
// Ops and loops
//===----------------------------------------------------------------------===//

bool ExactIntegers::visit(Operation *op) {
  bool isExact = op->hasAttr(QTensorDialect::kExactAttrName);
  Type castType = getCastType(op);
  // Narrowing the operands of exact arithmetic takes care of huge ones.
  if (isExact &&
      (hasAnyTrait<IsLinear, IsBilinear, IsPooling>(op) || isSerialSum(op)))
    keepExact(op);
  else if (isExact && isa<DivOp>(op))
    narrowDividend(cast<DivOp>(op));
  checkForHugeOperands(op);

  Value replacement;
  if (auto integer = dyn_cast_if_present<IntegerType>(castType))
    replacement = castToInteger(cast<RoundOp>(op), integer);
  else if (castType)
    replacement = castToFloat(cast<RoundOp>(op));
  else if (auto round = dyn_cast<RoundOp>(op); round && isExact)
    if (auto quotient = round.getInput().getDefiningOp<DivOp>())
      replacement = roundQuotient(round, quotient);
  if (isExact && isa<EncodeOp>(op) && !getGrid(op->getOperand(0)))
    giveUnitSteps(op->getOpOperand(0));

  op->removeDiscardableAttr(QTensorDialect::kExactAttrName);
  op->removeDiscardableAttr(QTensorDialect::kCastAttrName);
  if (!replacement) {
    noteResult(op);
    return false;
  }
  if (!castType &&
      unbounded.contains(op->getOperand(0).getDefiningOp()->getOperand(0)))
    unbounded.insert(replacement);
  op->getResult(0).replaceAllUsesWith(replacement);
  return true;
}

/// Returns the range of the type of carried tensor `index`, if it is integers.
static std::optional<Interval> getCarriedRange(WhileOp loop, size_t index) {
  auto ends = loop->getAttrOfType<DenseI64ArrayAttr>(
      QTensorDialect::kCarriedRangesAttrName);
  if (!ends || ends.asArrayRef().size() <= 2 * index + 1)
    return std::nullopt;
  Interval range{ends[2 * index], ends[2 * index + 1]};
  return range.low < range.high ? std::optional(range) : std::nullopt;
}

void ExactIntegers::enterLoop(WhileOp loop) {
  for (auto [index, first, argument, result] :
       llvm::enumerate(loop.getInitialMutable(), loop.getBody()->getArguments(),
                       loop.getResults())) {
    std::optional<Interval> range = getCarriedRange(loop, index);
    if (range && !getGrid(argument).hasUnitSteps()) {
      int64_t most = mayBeHuge.contains(first.get()) ? kHugeInteger : kMaxTerm;
      narrow(first, most);
      Interval held =
          range->clampTo({-most, most}).hull(getGrid(first.get()).range);
      argument.setType(getTensorType(argument).withGrid(
          Grid::get(EpsAttr::getPerTensor(loop.getContext(), 1), held)));
      result.setType(argument.getType());
      unbounded.insert(argument);
    }
    if (range && getGrid(argument).range.getMagnitude() == kHugeInteger)
      mayBeHuge.insert(argument);
  }
}

void ExactIntegers::leaveLoop(WhileOp loop) {
  for (auto [index, next, argument] : llvm::enumerate(
           loop.getYield().getNextMutable(), loop.getBody()->getArguments())) {
    if (!loop->hasAttr(QTensorDialect::kCarriedRangesAttrName) ||
        !getGrid(argument).hasUnitSteps())
      continue;
    Interval held = getGrid(argument).range;
    if (getCarriedRange(loop, index))
      narrow(next, held.getMagnitude());
    // What the body has made a float since is still whole, and in range.
    if (!getGrid(next.get()) || !held.contains(getGrid(next.get()).range))
      next.set(GridBuilder(loop.getYield()).encode(next.get(), held));
  }
  loop->removeDiscardableAttr(QTensorDialect::kCarriedRangesAttrName);
  for (auto [argument, result] :
       llvm::zip_equal(loop.getBody()->getArguments(), loop.getResults()))
    for (DenseSet<Value> *set : {&mayBeHuge, &unbounded})
      if (set->contains(argument))
        set->insert(result);
}
