//===- Forms.cpp - What each op becomes in integers -----------------------===//

#include "../MonotonicOp.h"
#include "../Weights.h"
#include "Average.h"
#include "Curve.h"
#include "Integerizer.h"
#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"
#include "qtensor/Support/States.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;

/// A layer with an approximated function must be within this many steps. The
/// bound takes every sum to be at the end of its range, and is far from tight.
constexpr double kFunctionTolerance = 0.25;

static std::optional<NDArray> getFiniteConstant(Value value) {
  std::optional<NDArray> elements = getConstantElements(value);
  return elements && elements->isFinite() ? elements : std::nullopt;
}

static ArrayRef<Axis> getResultAxes(Operation *op) {
  return getTensorType(op->getResult(0)).getAxes();
}

MaybeForm
Integerizer::withConstant(Value old, Value constant,
                          MaybeForm (AffineForm::*apply)(const NDArray &)
                              const) {
  std::optional<NDArray> elements =
      tensors.hasForm(old) ? getFiniteConstant(constant) : std::nullopt;
  if (!elements)
    return std::nullopt;
  if (MaybeForm result = (*tensors.getForm(old).*apply)(*elements))
    return result;
  MaybeForm linear = tensors.getLinearForm(old);
  return linear ? (*linear.*apply)(*elements) : std::nullopt;
}

//===----------------------------------------------------------------------===//
// Constants and quantizers
//===----------------------------------------------------------------------===//

MaybeForm Integerizer::visit(ConstantOp op) {
  if (!op.inferGrid())
    return std::nullopt;
  return AffineForm::of(
      emitConstantCodes(builder, *evaluateWeights(op), getGrid(op).eps));
}

AffineForm Integerizer::emitLookup(const Table &table,
                                   QuantizerAttr quantizer) {
  MLIRContext *context = builder.getContext();
  Value codes = tensors.getCodes(table.getSource());
  QTensorType type = getTensorType(codes);
  Interval range = type.getGrid().range;
  Grid grid = quantizer.getGrid();
  NDArray counts = table.computeEntries(range);
  // An input's own codes come back from its quantizer, but for a zero point.
  NDArray ramp = NDArray::alongAxis(
      type.getRank(), table.getAxis(),
      llvm::to_vector_of<double>(llvm::seq_inclusive(range.low, range.high)));
  if (std::optional<double> shift = (counts - ramp).getSplatValue();
      shift && givesCodes) {
    NDArray steps = grid.eps.getSteps(type.getRank());
    return {{{codes, steps}}, steps * NDArray::scalar(type.getRank(), *shift)};
  }

  Grid positions =
      Grid::get(EpsAttr::getPerTensor(context, 1), range.shiftBy(-range.low),
                type.getGrid().getCodeRange().low);
  Value indices =
      ReinterpretOp::create(builder, type.withGrid(positions), codes);

  Value entries = emitConstantCodes(
      builder, counts, grid.eps, Storage::forActivation(context, grid.range));
  return AffineForm::of(
      GatherOp::create(builder, getTensorType(entries).withAxes(type.getAxes()),
                       entries, indices, table.getAxis()));
}

template <typename OpTy>
static Value emitCodeLimit(ImplicitLocOpBuilder &builder, Value codes,
                           const NDArray &counts) {
  Storage storage = Storage::of(codes);
  Value bounds =
      emitConstantCodes(builder, counts, getGrid(codes).eps, storage);
  auto op = OpTy::create(builder, codes.getType(), codes, bounds);
  op.getResult().setType(
      storage.getType(op.getType().getAxes(), applyEpsLaw(op)));
  return op;
}

/// A shift for each channel, after a clamp, gives each channel its own bounds,
/// which no form has. Rounding is monotonic, so those can apply to the codes.
MaybeForm Integerizer::quantizeThenClamp(QuantizeOp op) {
  QuantizerAttr quantizer = op.getQuantizer();
  auto chain =
      MonotonicOp::matchChain(op.getInput(), [&](const MonotonicOp &link) {
        MaybeForm own = tensors.getForm(link.op->getResult(0));
        return joinsRescale(link.op) && own && own->error != 0;
      });
  MaybeForm form =
      chain.empty() ? std::nullopt : tensors.getForm(chain.front().getInput());
  if (!form || form->error != 0 || quantizer.getAxis())
    return std::nullopt;
  int64_t rank = op.getType().getRank();
  NDArray low = NDArray::scalar(rank, form->getBounds().first);
  NDArray high = NDArray::scalar(rank, form->getBounds().second);
  bool hasLow = std::isfinite(form->low), hasHigh = std::isfinite(form->high);
  form = form->withoutClamp();
  for (const MonotonicOp &link : chain) {
    low = link.evaluate(low);
    high = link.evaluate(high);
    if (link.isLimit())
      hasLow = hasHigh = true;
    else if (isa<AddOp>(link.op))
      form = form->plus(*link.constant);
    else if (link.constant)
      form = isa<MulOp>(link.op) ? form->times(*link.constant)
                                 : form->over(*link.constant);
  }

  Rescaler rescaler = tensors.getRescaler(op);
  Grid grid = quantizer.getGrid();
  Storage storage = Storage::forActivation(op.getContext(), grid.range);
  Value codes = rescaler.emitCodes(*rescaler.emitQuantized(*form, quantizer),
                                   grid, storage);
  if (hasLow)
    codes = emitCodeLimit<MaximumOp>(builder, codes, quantizer.quantize(low));
  if (hasHigh)
    codes = emitCodeLimit<MinimumOp>(builder, codes, quantizer.quantize(high));
  return AffineForm::of(codes);
}

/// Returns the elements of a constant that is broadcast, and then scaled,
/// shifted or clamped. Hoisting a quantizer leaves that of padding.
static std::optional<NDArray> evaluateBroadcast(Value value) {
  auto chain = MonotonicOp::matchChain(
      value, [](const MonotonicOp &link) { return joinsRescale(link.op); });
  std::optional<NDArray> elements =
      getUnbroadcastElements(chain.empty() ? value : chain.front().getInput());
  for (const MonotonicOp &link : chain)
    if (elements)
      elements = link.evaluate(*elements).roundToF32();
  return elements;
}

MaybeForm Integerizer::visit(QuantizeOp op) {
  QuantizerAttr quantizer = op.getQuantizer();
  Grid grid = quantizer.getGrid();
  Value input = op.getInput();
  if (std::optional<TypedArray> values = getConstantArray(input))
    return AffineForm::of(
        emitConstantCodes(builder, quantizer.quantize(*values), grid.eps));

  if (std::optional<NDArray> values = evaluateBroadcast(input);
      values && !quantizer.getAxis()) {
    Value codes =
        emitConstantCodes(builder, quantizer.quantize(*values), grid.eps,
                          Storage::forActivation(op.getContext(), grid.range));
    return AffineForm::of(BroadcastOp::create(
        builder, getTensorType(codes).withAxes(getResultAxes(op)), codes));
  }

  if (auto average = avoidsFloat ? std::nullopt : Average::match(op))
    return average->emit(builder, tensors);

  // The rescale needs the other half of the tolerance.
  MaybeForm form = tensors.getForm(input);
  double finest = grid.eps.getSteps(op.getType().getRank()).getBounds().first;
  double tolerance = approximated.contains(input) ? kFunctionTolerance
                                                  : kRoundingTolerance / 2;
  if (form && form->error > finest * tolerance)
    form.reset();
  if (std::optional<Table> table = Table::match(op);
      table && (!form || !table->isAffine() || table->normalizesInput() ||
                table->breaksTies()))
    return emitLookup(*table, quantizer);

  if (MaybeForm clamped = quantizeThenClamp(op))
    return clamped;

  Rescaler rescaler = tensors.getRescaler(op);
  if (form) {
    if (MaybeForm result = rescaler.emitQuantized(*form, quantizer))
      return result;
    if (MaybeForm linear = tensors.getLinearForm(input))
      return rescaler.emitQuantized(*linear, quantizer);
  }
  Storage storage = Storage::forActivation(op.getContext(), grid.range);
  return AffineForm::of(
      QuantizeOp::create(builder, storage.getType(getResultAxes(op), grid),
                         tensors.getStored(input), quantizer));
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

static double getErrorOfProduct(ArrayRef<double> magnitudes,
                                ArrayRef<double> errors) {
  double product = 1, error = 0;
  for (auto [magnitude, added] : llvm::zip_equal(magnitudes, errors)) {
    error = error * (magnitude + added) + product * added;
    product *= magnitude;
  }
  return error;
}

MaybeForm Integerizer::visit(AddOp op) {
  for (unsigned side : {0, 1})
    if (MaybeForm sum = withConstant(
            op->getOperand(side), op->getOperand(1 - side), &AffineForm::plus))
      return sum;
  MaybeForm lhs = tensors.getLinearForm(op.getLhs()),
            rhs = tensors.getLinearForm(op.getRhs());
  return lhs && rhs ? MaybeForm(*lhs + *rhs) : std::nullopt;
}

MaybeForm Integerizer::visit(MulOp op) {
  for (unsigned side : {0, 1})
    if (MaybeForm product = withConstant(
            op->getOperand(side), op->getOperand(1 - side), &AffineForm::times))
      return product;
  if (MaybeForm product = multiplyOut(op))
    return product;
  return visitAccumulation(op);
}

/// Multiplies two sums with no eps term by term, which rounds neither of them.
MaybeForm Integerizer::multiplyOut(MulOp op) {
  constexpr size_t kMaxProducts = 4;
  if (!avoidsFloat || getGrid(op.getLhs()) || getGrid(op.getRhs()))
    return std::nullopt;
  MaybeForm lhs = tensors.getLinearForm(op.getLhs()),
            rhs = tensors.getLinearForm(op.getRhs());
  if (!lhs || !rhs || lhs->terms.size() * rhs->terms.size() > kMaxProducts)
    return std::nullopt;

  AffineForm product{{}, lhs->offset * rhs->offset};
  for (const AffineForm::Term &left : lhs->terms) {
    for (const AffineForm::Term &right : rhs->terms) {
      SmallVector<Axis> axes(getResultAxes(op));
      for (auto [axis, first, second] :
           llvm::zip_equal(axes, getTensorType(left.codes).getAxes(),
                           getTensorType(right.codes).getAxes()))
        axis = first.size == 1 ? second : first;
      Value codes = emitAccumulation(op, {left.codes, right.codes}, axes);
      if (!codes)
        return std::nullopt;
      product.terms.push_back({codes, left.multiplier * right.multiplier});
    }
  }
  for (auto [sum, other] : {std::pair(&*lhs, &*rhs), {&*rhs, &*lhs}})
    if (other->offset.getMagnitude() != 0)
      llvm::append_range(product.terms, sum->times(other->offset)->terms);
  product.error = getErrorOfProduct({lhs->getMagnitude(), rhs->getMagnitude()},
                                    {lhs->error, rhs->error});
  return product;
}

MaybeForm Integerizer::visit(DivOp op) {
  std::optional<NDArray> divisor = getConstantElements(op.getRhs());
  if (!divisor || llvm::is_contained(divisor->getValues(), 0))
    return std::nullopt;
  // A quotient's error grows with its terms, which may cancel or be clamped. So
  // a wide integer is computed first.
  Value dividend = op.getLhs();
  if (getGrid(dividend).hasWholeSteps() && !isShift(op) &&
      divisor->isFinite() &&
      tensors.getForm(dividend)->withoutClamp().getMagnitude() > 0x1p24)
    return AffineForm::of(tensors.getCodes(dividend)).over(*divisor);
  return withConstant(op.getLhs(), op.getRhs(), &AffineForm::over);
}

MaybeForm Integerizer::visit(RoundOp op) {
  Grid grid = op.inferGrid();
  if (!grid)
    return std::nullopt;
  // The model's own f32 hits whole numbers that exact arithmetic may miss, as
  // in `floor(n / 3)` or `ceil(10 * 0.1f)`.
  AffineForm form = *tensors.getForm(op.getInput());
  bool needsIntegers = avoidsFloat || getGrid(op.getInput()).isTooWideForF32();
  if (!needsIntegers && op.getRounding() != Rounding::NearestEven &&
      !isShortFraction(form))
    return std::nullopt;
  Rescaler rescaler(builder, getResultAxes(op), needsIntegers);
  return AffineForm::of(rescaler.emitRounded(form, grid, op.getRounding()));
}

/// A positive difference rounds up to 1 or more, and no other does.
MaybeForm Integerizer::visit(CompareOp op) {
  if (!avoidsFloat && !getGrid(op.getLhs()).isTooWideForF32() &&
      !getGrid(op.getRhs()).isTooWideForF32())
    return std::nullopt;
  auto number = [&](double value) {
    return NDArray::scalar(op.getType().getRank(), value);
  };
  auto negate = [&](const AffineForm &form) { return *form.times(number(-1)); };
  MaybeForm lhs = tensors.getComparedForm(op.getLhs(), op.getRhs()),
            rhs = tensors.getComparedForm(op.getRhs(), op.getLhs());
  MaybeForm difference;
  if (lhs && rhs)
    difference = *lhs + negate(*rhs);
  else if (auto constant = getFiniteConstant(op.getRhs()); constant && lhs)
    difference = lhs->plus(*constant * number(-1));
  else if (auto constant = getFiniteConstant(op.getLhs()); constant && rhs)
    difference = negate(*rhs).plus(*constant);
  if (!difference || (difference->isCoarse() && !readsApproximated(op)))
    return std::nullopt;

  // Unless it is of whole numbers, count it in steps of the first operand,
  // which makes it exact if the other lies on the same grid.
  if (getExactFractionBits(*difference) != 0) {
    difference = difference->over(difference->terms.front().multiplier.map(
        [](double step) { return step == 0 ? 1 : std::abs(step); }));
    difference->offset = difference->offset.map([&](double count) {
      if (snapToWhole(count))
        return std::nearbyint(count);
      // Against one operand, only the whole numbers on either side matter.
      return lhs && rhs ? count : std::floor(count) + 0.5;
    });
  }
  Grid flags = Grid::get(EpsAttr::getPerTensor(op.getContext(), 1), {0, 1});
  auto isPositive = [&](const AffineForm &form) {
    Rescaler rescaler(builder, getResultAxes(op), /*avoidsFloat=*/true);
    return AffineForm::of(
        rescaler.emitCodes(form, flags, std::nullopt, Rounding::Ceil));
  };
  auto invert = [&](const AffineForm &flag) {
    return negate(flag).plus(number(1));
  };
  AffineForm greater = isPositive(*difference);
  AffineForm less = isPositive(negate(*difference));
  switch (op.getRelation()) {
  case Relation::Equal:
    return invert(greater + less);
  case Relation::NotEqual:
    return greater + less;
  case Relation::Greater:
    return greater;
  case Relation::GreaterOrEqual:
    return invert(less);
  }
  llvm_unreachable("unknown relation");
}

/// Applies `op` to `codes`, in an accumulator that the range fits, if any does.
Value Integerizer::emitAccumulation(Operation *op, ValueRange codes,
                                    ArrayRef<Axis> axes) {
  Value result = cloneOnto(builder, op, codes, axes);
  Grid grid = getGrid(result);
  if (!grid) {
    result.getDefiningOp()->erase();
    return {};
  }
  Storage accumulator{grid.range.getSignedType(op->getContext(), 32)};
  result.setType(accumulator.getType(axes, grid));
  return result;
}

MaybeForm Integerizer::visitAccumulation(Operation *op) {
  // Operands with no eps share the bits that the others and the sum leave.
  Size numTerms = getProduct(
      cast<DimRuleOpInterface>(op).getDimRule()->getReductionSizes());
  int freeBits = std::ilogb(Interval::kLimit) -
                 static_cast<int>(llvm::Log2_64_Ceil(numTerms.getUpperBound()));
  int numFine = 0;
  for (Value operand : op->getOperands()) {
    if (Grid grid = getGrid(operand))
      freeBits -= grid.range.getBitWidth();
    else
      ++numFine;
  }
  if (numFine != 0 && hasAnyTrait<IsContraction>(op))
    return std::nullopt;

  SmallVector<Value> operands;
  SmallVector<double> magnitudes, errors;
  for (Value operand : op->getOperands()) {
    if (getGrid(operand)) {
      operands.push_back(tensors.getCodes(operand));
      errors.push_back(0);
    } else if (Grid fine = tensors.getFineGrid(
                   operand,
                   std::min(freeBits / numFine, TensorMap::kMaxFineBits))) {
      operands.push_back(tensors.getFineCodes(operand, fine));
      errors.push_back(tensors.getFineError(operand, fine));
    } else {
      return std::nullopt;
    }
    magnitudes.push_back(AffineForm::of(operands.back()).getMagnitude());
  }
  Value result = emitAccumulation(op, operands, getResultAxes(op));
  if (!result)
    return std::nullopt;
  AffineForm form = AffineForm::of(result);
  form.error = getErrorOfProduct(magnitudes, errors) *
               static_cast<double>(numTerms.getUpperBound());
  return form;
}

/// Takes a sum or a product. Only a sum of codes with one step stays in
/// integers.
MaybeForm Integerizer::visit(ScatterOp op) {
  Grid law = op.inferGrid();
  if (!law)
    return std::nullopt;
  auto getTerm = [&](Value old) {
    return getGrid(old)
               ? tensors.getCodes(old)
               : tensors.emitConstantPart(
                     old, law.eps, Storage::forActivation(op.getContext(), {}));
  };
  Value sums =
      emitAccumulation(op,
                       {tensors.getControl(op.getIndices()),
                        getTerm(op.getInput()), getTerm(op.getSource())},
                       getResultAxes(op));
  return sums ? MaybeForm(AffineForm::of(sums)) : std::nullopt;
}

/// Returns how the state that `old` is copied from, if any, stores its codes.
static std::optional<Storage> findStateStorage(Value old) {
  while (Operation *op = old.getDefiningOp()) {
    auto copied = getCopiedOperands(op);
    if (!isa<DequantizeOp>(op) && copied.empty())
      return std::nullopt;
    old = copied.empty() ? op->getOperand(0) : copied.front().get();
  }
  auto entry = dyn_cast<func::FuncOp>(old.getParentBlock()->getParentOp());
  if (!entry || !old.getParentBlock()->isEntryBlock() ||
      !getStateRead(entry, cast<BlockArgument>(old).getArgNumber()) ||
      !getTensorType(old).hasCodes())
    return std::nullopt;
  return Storage::of(old);
}

/// Returns a storage for `range`. That of a state's own codes lets it be joined
/// or updated in place.
static Storage chooseCommonStorage(ArrayRef<Value> olds, Interval range) {
  for (Value old : olds)
    if (std::optional<Storage> own = findStateStorage(old);
        own &&
        Interval::of(own->elementType).contains(range.shiftBy(own->zeroPoint)))
      return *own;
  return Storage::forActivation(olds.front().getContext(), range);
}

/// Copies the operands' codes, which must then be stored in one way.
MaybeForm Integerizer::visitCopy(Operation *op) {
  auto olds = llvm::map_to_vector(getCopiedOperands(op),
                                  [](OpOperand &use) { return use.get(); });
  Grid law = applyEpsLaw(op);
  Grid fine = law ? Grid() : tensors.getFineGrid(olds);
  if (!law && !fine)
    return std::nullopt;

  std::optional<Storage> common;
  if (olds.size() > 1) {
    // A maximum may have a narrower range than its operands.
    Interval range = (law ? law : fine).range;
    for (Value old : olds) {
      if (Grid own = getGrid(old); law && own) {
        range = range.hull(own.range);
      } else if (law) {
        auto [low, high] =
            countSteps(*getUnbroadcastElements(old), getEpsOfConstants(op))
                .getBounds();
        range = range.hull({std::llrint(low), std::llrint(high)});
      }
    }
    common = chooseCommonStorage(olds, range);
  }

  SmallVector<Value> operands;
  for (Value old : op->getOperands()) {
    if (!isCopied(op->getOpOperand(operands.size())))
      operands.push_back(tensors.getControl(old));
    else if (law ? !getGrid(old) : !tensors.hasForm(old))
      operands.push_back(tensors.emitConstantPart(
          old, law ? getEpsOfConstants(op) : fine.eps, *common));
    else
      operands.push_back(law ? tensors.getCodes(old, common)
                             : tensors.getFineCodes(old, fine, common));
  }
  Value result = cloneOnto(builder, op, operands, getResultAxes(op));
  Operation *copy = result.getDefiningOp();
  result.setType(Storage::of(getCopiedOperands(copy).front().get())
                     .getType(getResultAxes(op), getGrid(result)));
  // Weights that are rearranged stay constants, whose range can be relied on.
  SmallVector<Value> folded;
  if (succeeded(builder.tryFold(copy, folded)) && !folded.empty())
    result = folded.front();
  AffineForm form = AffineForm::of(result);
  if (fine)
    for (Value old : olds)
      form.error = std::max(form.error, tensors.getFineError(old, fine));
  return form;
}

MaybeForm Integerizer::visit(Operation *op) {
  if (!getCopiedOperands(op).empty())
    return visitCopy(op);
  if (hasAnyTrait<IsContraction>(op) || isSum(op) ||
      (isa<ScanOp>(op) && applyEpsLaw(op)))
    return visitAccumulation(op);
  return TypeSwitch<Operation *, MaybeForm>(op)
      .Case<ConstantOp, QuantizeOp, AddOp, MulOp, DivOp, RoundOp, CompareOp,
            ScatterOp>([&](auto concrete) { return visit(concrete); })
      .Case([&](DequantizeOp dequantize) {
        return AffineForm::of(tensors.getStored(dequantize.getInput()));
      })
      .Case<DropEpsOp, CastOp>(
          [&](auto identity) { return tensors.getForm(identity.getInput()); })
      .Case([&](ClampOp clamp) -> MaybeForm {
        MaybeForm form = tensors.getForm(clamp.getInput());
        auto [min, max] = clamp.getBounds();
        return form ? form->clamp(min, max) : form;
      })
      .Default([](Operation *) { return std::nullopt; });
}

MaybeForm Integerizer::visitOrApproximate(Operation *op) {
  MaybeForm form = visit(op);
  Value result = op->getResult(0);
  if (!givesCodes || isa<QuantizeOp>(op))
    return form;
  if (readsApproximated(op) || (isa<MulOp>(op) && form && form->isCoarse()))
    approximated.insert(result);
  if (form && form->error == 0)
    return form;
  std::optional<Curve> curve = Curve::match(op, tensors);
  MaybeForm fitted = curve ? curve->emit(builder, tensors) : std::nullopt;
  if (!fitted || (form && form->error <= fitted->error))
    return form;
  approximated.insert(result);
  return fitted;
}
