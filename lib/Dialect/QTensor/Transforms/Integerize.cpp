//===- Integerize.cpp - Compute on integer codes --------------------------===//
//
// Rebuilds a function op by op. Each old tensor maps to an `AffineForm` over
// new integer tensors where one exists, and to a new float tensor otherwise.
//
//===----------------------------------------------------------------------===//

#include "AffineForm.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_INTEGERIZEPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// A sum of more tensors than this is computed in parts, so that a long chain
/// of adds does not reread all of its inputs at every use.
constexpr size_t kMaxTerms = 4;

/// Clones an op of one result onto new operands, and applies its eps law.
static Value cloneOnto(OpBuilder &builder, Operation *op, ValueRange operands,
                       ArrayRef<Axis> axes) {
  Operation *clone = builder.clone(*op);
  clone->setOperands(operands);
  Value result = clone->getResult(0);
  result.setType(QTensorType::get(axes, builder.getF32Type()));
  result.setType(getTensorType(result).withGrid(
      cast<EpsLawOpInterface>(clone).inferGrid()));
  return result;
}

/// Moves a quantizer, and any clamp just before it, in front of a concat of
/// different eps. Each part is then rescaled once, straight into the result.
static LogicalResult quantizeBeforeConcat(QuantizeOp op,
                                          PatternRewriter &rewriter) {
  auto clamp = op.getInput().getDefiningOp<ClampOp>();
  auto concat =
      (clamp ? clamp.getInput() : op.getInput()).getDefiningOp<ConcatOp>();
  if (!concat || getGrid(concat) || op.getQuantizer().getAxis() ||
      op.getType().hasCodes())
    return failure();
  SmallVector<Value> parts;
  for (Value part : concat.getInputs()) {
    ArrayRef<Axis> axes = getTensorType(part).getAxes();
    if (clamp)
      part = cloneOnto(rewriter, clamp, part, axes);
    parts.push_back(cloneOnto(rewriter, op, part, axes));
  }
  rewriter.replaceOpWithNewOp<ConcatOp>(op, op.getType(), parts,
                                        concat.getAxis());
  return success();
}

namespace {

class Integerizer {
public:
  explicit Integerizer(func::FuncOp function)
      : function(function), builder(function.getLoc(), function.getContext()) {}

  LogicalResult run();

private:
  LogicalResult visitArgument(BlockArgument argument);

  // Each returns the form of the op's result, or nothing if it stays in float.
  using MaybeForm = std::optional<AffineForm>;
  MaybeForm visit(Operation *op);
  MaybeForm visit(ConstantOp op);
  MaybeForm visit(QuantizeOp op);
  MaybeForm visit(AddOp op);
  MaybeForm visit(MulOp op);
  MaybeForm visit(DivOp op);
  MaybeForm visitAccumulation(Operation *op);
  MaybeForm visitMovement(Operation *op);

  AffineForm emitConstant(const NDArray &counts, EpsAttr eps);

  // These take a tensor of the old function.
  bool hasCodes(Value old) const { return getGrid(old) && forms.contains(old); }
  Value getCodes(Value old, std::optional<Storage> storage = std::nullopt);
  Value getStored(Value old);
  MaybeForm getLinearForm(Value old);

  func::FuncOp function;
  ImplicitLocOpBuilder builder;
  DenseMap<Value, AffineForm> forms;
  /// The new tensors that have the element types of the old ones.
  IRMapping stored;
};

} // namespace

static std::optional<NDArray> getFiniteConstant(Value value) {
  std::optional<NDArray> elements = getConstantElements(value);
  return elements && elements->isFinite() ? elements : std::nullopt;
}

static void dropFloatGrid(Value value) {
  if (QTensorType type = getTensorType(value); !type.hasCodes())
    value.setType(type.withGrid(Grid::none()));
}

Value Integerizer::getCodes(Value old, std::optional<Storage> storage) {
  return forms.at(old).emitCodes(builder, getTensorType(old).getAxes(),
                                 getGrid(old), storage);
}

Value Integerizer::getStored(Value old) {
  if (!stored.contains(old))
    stored.map(old,
               forms.at(old).emitReals(builder, getTensorType(old).getAxes()));
  return stored.lookup(old);
}

/// Returns a form of `old` that can still be scaled and added to.
Integerizer::MaybeForm Integerizer::getLinearForm(Value old) {
  auto found = forms.find(old);
  if (found == forms.end())
    return std::nullopt;
  const AffineForm &form = found->second;
  if (!form.isClamped() && form.getNumTerms() < kMaxTerms)
    return form;
  if (!getGrid(old))
    return std::nullopt;
  return AffineForm::of(getCodes(old));
}

AffineForm Integerizer::emitConstant(const NDArray &counts, EpsAttr eps) {
  auto [low, high] = counts.getBounds();
  Interval range{static_cast<int64_t>(low), static_cast<int64_t>(high)};
  return AffineForm::of(ConstantOp::create(
      builder, counts, range.getSignedType(builder.getContext()),
      Grid::get(eps, range)));
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

Integerizer::MaybeForm Integerizer::visit(Operation *op) {
  return TypeSwitch<Operation *, MaybeForm>(op)
      .Case<ConstantOp, QuantizeOp, AddOp, MulOp, DivOp>(
          [&](auto concrete) { return visit(concrete); })
      .Case([&](DequantizeOp dequantize) {
        return AffineForm::of(getStored(dequantize.getInput()));
      })
      .Case([&](ClampOp clamp) -> MaybeForm {
        if (!forms.contains(clamp.getInput()))
          return std::nullopt;
        auto [min, max] = clamp.getBounds();
        return forms.at(clamp.getInput()).clamp(min, max);
      })
      .Case([&](PoolOp pool) {
        return pool.getKind() == PoolKind::Max ? visitMovement(op)
                                               : visitAccumulation(op);
      })
      .Case<ConvOp, ContractOp>([&](auto) { return visitAccumulation(op); })
      .Default([&](auto) {
        return op->hasTrait<SameStorage>() ? visitMovement(op) : std::nullopt;
      });
}

Integerizer::MaybeForm Integerizer::visit(ConstantOp op) {
  Grid grid = op.inferGrid();
  if (!grid)
    return std::nullopt;
  return emitConstant(NDArray::fromAttr(op.getValue()) /
                          grid.eps.getSteps(op.getType().getRank()),
                      grid.eps);
}

Integerizer::MaybeForm Integerizer::visit(QuantizeOp op) {
  QuantizerAttr quantizer = op.getQuantizer();
  Grid grid = quantizer.getGrid();
  ArrayRef<Axis> axes = op.getType().getAxes();
  if (std::optional<NDArray> values = getConstantElements(op.getInput()))
    return emitConstant(quantizer.quantize(*values), grid.eps);

  if (auto form = forms.find(op.getInput()); form != forms.end())
    if (Value codes = form->second.emitQuantized(builder, axes, quantizer))
      return AffineForm::of(codes);

  Storage storage = Storage::forActivation(op.getContext(), grid.range);
  return AffineForm::of(QuantizeOp::create(builder, storage.getType(axes, grid),
                                           getStored(op.getInput()),
                                           quantizer));
}

Integerizer::MaybeForm Integerizer::visit(AddOp op) {
  MaybeForm lhs = getLinearForm(op.getLhs()), rhs = getLinearForm(op.getRhs());
  if (lhs && rhs)
    return *lhs + *rhs;
  if (!lhs && !rhs)
    return std::nullopt;
  if (auto constant = getFiniteConstant(lhs ? op.getRhs() : op.getLhs()))
    return (lhs ? *lhs : *rhs) + *constant;
  return std::nullopt;
}

Integerizer::MaybeForm Integerizer::visit(MulOp op) {
  for (unsigned side : {0, 1})
    if (auto constant = getFiniteConstant(op->getOperand(1 - side)))
      if (MaybeForm form = getLinearForm(op->getOperand(side)))
        return *form * *constant;
  return visitAccumulation(op);
}

Integerizer::MaybeForm Integerizer::visit(DivOp op) {
  std::optional<NDArray> divisor = getFiniteConstant(op.getRhs());
  if (!divisor || llvm::is_contained(divisor->getValues(), 0))
    return std::nullopt;
  MaybeForm form = getLinearForm(op.getLhs());
  return form ? MaybeForm(*form / *divisor) : std::nullopt;
}

/// Computes on the operands' codes, in an accumulator that the range fits.
Integerizer::MaybeForm Integerizer::visitAccumulation(Operation *op) {
  if (!cast<EpsLawOpInterface>(op).inferGrid() ||
      !llvm::all_of(op->getOperands(), [&](Value v) { return hasCodes(v); }))
    return std::nullopt;
  SmallVector<Value> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return getCodes(operand); });
  ArrayRef<Axis> axes = getTensorType(op->getResult(0)).getAxes();
  Value result = cloneOnto(builder, op, operands, axes);
  Grid grid = getGrid(result);
  Storage accumulator{grid.range.getSignedType(op->getContext(), 32)};
  result.setType(accumulator.getType(axes, grid));
  return AffineForm::of(result);
}

/// Moves the operands' codes, which must then be stored in one way.
Integerizer::MaybeForm Integerizer::visitMovement(Operation *op) {
  Grid law = cast<EpsLawOpInterface>(op).inferGrid();
  if (!law ||
      !llvm::all_of(op->getOperands(), [&](Value v) { return hasCodes(v); }))
    return std::nullopt;
  std::optional<Storage> common;
  if (op->getNumOperands() > 1)
    common = Storage::forActivation(op->getContext(), law.range);
  SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return getCodes(operand, common);
      });
  ArrayRef<Axis> axes = getTensorType(op->getResult(0)).getAxes();
  Value result = cloneOnto(builder, op, operands, axes);
  result.setType(Storage::of(operands.front()).getType(axes, getGrid(result)));
  return AffineForm::of(result);
}

//===----------------------------------------------------------------------===//
// The function
//===----------------------------------------------------------------------===//

/// Recovers the codes of a float argument that is declared to lie on a grid.
LogicalResult Integerizer::visitArgument(BlockArgument argument) {
  stored.map(argument, argument);
  QTensorType type = getTensorType(argument);
  Grid grid = type.getGrid();
  if (!grid || type.hasCodes())
    return success();
  if (grid.eps.getFactors().size() != 1)
    return emitError(argument.getLoc(),
                     "the eps of an argument may vary along one axis at most");
  const EpsFactor &factor = grid.eps.getFactors().front();
  SmallVector<float> scales(factor.steps.asArrayRef());
  auto quantizer = QuantizerAttr::getChecked(
      [&] { return emitError(argument.getLoc()); }, builder.getContext(),
      Formula::RoundThenShift, factor.axis,
      builder.getDenseF32ArrayAttr(scales),
      builder.getDenseI64ArrayAttr(SmallVector<int64_t>(scales.size(), 0)),
      grid.range.low, grid.range.high);
  if (!quantizer)
    return failure();
  Storage storage = Storage::forActivation(builder.getContext(), grid.range);
  forms[argument] = AffineForm::of(QuantizeOp::create(
      builder, storage.getType(type.getAxes(), grid), argument, quantizer));
  return success();
}

LogicalResult Integerizer::run() {
  Block &body = function.front();
  SmallVector<Operation *> oldOps =
      llvm::to_vector(llvm::make_pointer_range(body));
  builder.setInsertionPointToEnd(&body);
  for (BlockArgument argument : body.getArguments())
    if (failed(visitArgument(argument)))
      return failure();

  for (Operation *op : oldOps) {
    builder.setLoc(op->getLoc());
    bool givesReals =
        op->getNumResults() == 1 && !getTensorType(op->getResult(0)).hasCodes();
    if (MaybeForm form = givesReals ? visit(op) : std::nullopt) {
      forms[op->getResult(0)] = std::move(*form);
      continue;
    }
    for (Value operand : op->getOperands())
      getStored(operand);
    llvm::for_each(builder.clone(*op, stored)->getResults(), dropFloatGrid);
  }

  for (Operation *op : llvm::reverse(oldOps))
    op->erase();
  llvm::for_each(body.getArguments(), dropFloatGrid);
  refreshSignature(function);
  return success();
}

namespace {
struct Integerize final : qtensor::impl::IntegerizePassBase<Integerize> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!hasQTensors(function))
      return;
    RewritePatternSet before(&getContext()), after(&getContext());
    before.add(quantizeBeforeConcat);
    RescaleOp::getCanonicalizationPatterns(after, &getContext());
    if (failed(verifyEpsInferred(function)) ||
        failed(applyPatternsGreedily(function, std::move(before))) ||
        failed(Integerizer(function).run()) ||
        failed(applyPatternsGreedily(function, std::move(after))))
      signalPassFailure();
  }
};
} // namespace
