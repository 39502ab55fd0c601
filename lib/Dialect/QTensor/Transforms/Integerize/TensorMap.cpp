//===- TensorMap.cpp - What each tensor becomes in integers ---------------===//

#include "TensorMap.h"

#include "../MonotonicOp.h"
#include "Table.h"

using namespace mlir;
using namespace mlir::qtensor;

/// A sum of more tensors than this is computed in parts, so that a long chain
/// of adds does not reread all of its inputs at every use.
constexpr size_t kMaxTerms = 4;

/// So many ops in front of a rounding or a comparison keep the model's own
/// bits.
constexpr int kMaxUnfoldedOps = 6;

NDArray qtensor::countSteps(const NDArray &values, EpsAttr eps) {
  return (values / eps.getSteps(values.getRank())).map([](double count) {
    return std::nearbyint(count);
  });
}

Value TensorMap::getCodes(Value old, std::optional<Storage> storage) {
  return getRescaler(old).emitCodes(forms.at(old), getGrid(old), storage);
}

void TensorMap::findCompared(Operation *root) {
  SmallVector<std::pair<Value, int>> pending;
  root->walk([&](CompareOp op) {
    if (op.getLhs() != op.getRhs() && !getUnbroadcastArray(op.getLhs()) &&
        !getUnbroadcastArray(op.getRhs()))
      pending.append({{op.getLhs(), 0}, {op.getRhs(), 0}});
  });
  while (!pending.empty()) {
    auto [old, depth] = pending.pop_back_val();
    Operation *op = old.getDefiningOp();
    if (!op || depth >= compared.lookup_or(old, kMaxUnfoldedOps))
      continue;
    compared[old] = depth;
    for (OpOperand &use : op->getOpOperands())
      if (joinsRescale(op) || isCopied(use))
        pending.emplace_back(use.get(), depth + joinsRescale(op));
  }
}

bool TensorMap::keepsOwnBits(Value old) {
  SetVector<Value> sources;
  sources.insert(old);
  for (size_t index = 0; index < sources.size(); ++index) {
    Value source = sources[index];
    if (!compared.contains(source) || !hasForm(source))
      continue;
    Operation *op = source.getDefiningOp();
    if (joinsRescale(op) && !isShortFraction(forms.at(source)))
      return true;
    for (OpOperand &use : getCopiedOperands(op))
      sources.insert(use.get());
  }
  return false;
}

Value TensorMap::emitAsWritten(Operation *op) {
  SmallVector<Value> operands;
  for (OpOperand &use : op->getOpOperands())
    operands.push_back(isCopied(use) || getCopiedOperands(op).empty()
                           ? getStored(use.get())
                           : getControl(use.get()));
  if (isa<DropEpsOp>(op))
    return operands.front();
  return cloneOnto(builder, op, operands,
                   getTensorType(op->getResult(0)).getAxes());
}

Value TensorMap::getStored(Value old) {
  if (stored.contains(old))
    return stored.lookup(old);
  // Arithmetic on one narrow tensor is how a model spells out a dequantizer. As
  // written, it gives the model's own bits.
  const AffineForm &form = forms.at(old);
  Operation *op = old.getDefiningOp();
  bool isDequantizer = hasAnyTrait<IsArithmetic>(op) &&
                       form.terms.size() == 1 &&
                       isNarrow(getGrid(form.terms.front().codes)) &&
                       llvm::any_of(op->getOperands(), [](Value operand) {
                         return operand.getDefiningOp<ConstantOp>();
                       });
  // In f32, the terms of a product of sums would cancel.
  bool isExpanded = isa_and_present<MulOp>(op) && form.terms.size() > 1 &&
                    llvm::all_of(op->getOperands(), [&](Value operand) {
                      return hasForm(operand) && !getGrid(operand);
                    });
  Value reals =
      isDequantizer || isExpanded || form.isCoarse() || keepsOwnBits(old)
          ? emitAsWritten(op)
          : getRescaler(old).emitReals(form);
  stored.map(old, reals);
  scopes.back().push_back(old);
  return reals;
}

Value TensorMap::getUnfolded(Value old, int depth) {
  Operation *op = old.getDefiningOp();
  if (depth == kMaxUnfoldedOps || compared.contains(old) || !hasForm(old) ||
      isShortFraction(forms.at(old)) || !joinsRescale(op))
    return getStored(old);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return getUnfolded(operand, depth + 1);
  });
  if (isa<DropEpsOp>(op))
    return operands.front();
  return cloneOnto(builder, op, operands, getTensorType(old).getAxes());
}

Value TensorMap::getControl(Value old) {
  return stored.contains(old) || !getGrid(old) ? getStored(old) : getCodes(old);
}

MaybeForm TensorMap::getForm(Value old) {
  auto found = forms.find(old);
  return found == forms.end() ? MaybeForm() : found->second;
}

MaybeForm TensorMap::getLinearForm(Value old) {
  MaybeForm form = getForm(old);
  if (!form || (!form->isClamped() && form->terms.size() < kMaxTerms))
    return form;
  if (getGrid(old))
    return AffineForm::of(getCodes(old));
  Grid fine = getFineGrid(old);
  if (!fine)
    return std::nullopt;
  form = AffineForm::of(getFineCodes(old, fine));
  form->error = getFineError(old, fine);
  return form;
}

MaybeForm TensorMap::getComparedForm(Value old, Value other) {
  auto findFineStep = [&](Value value) -> std::optional<double> {
    MaybeForm form = getForm(value);
    Operation *op = value.getDefiningOp();
    return form && form->error != 0 && op && !getCopiedOperands(op).empty()
               ? form->getPlainStep()
               : std::nullopt;
  };
  // Of two such tensors, the coarser has had the later rounding.
  std::optional<double> step = findFineStep(other);
  if (!step || !hasForm(old) || findFineStep(old) >= step ||
      forms.at(old).getMagnitude() > *step * Interval::kLimit)
    return getLinearForm(old);
  Grid fine = Grid::get(EpsAttr::getPerTensor(builder.getContext(), *step), {});
  AffineForm form = AffineForm::of(getFineCodes(old, fine));
  form.error = getFineError(old, fine);
  return form;
}

/// Returns the grid that all of `olds` lie on exactly, if their forms show one.
Grid TensorMap::getDroppedGrid(ValueRange olds) const {
  std::optional<double> step;
  Interval range;
  for (Value old : olds) {
    auto found = forms.find(old);
    std::optional<double> plain =
        found == forms.end() ? std::nullopt : found->second.getPlainStep();
    if (!plain || (step && step != plain))
      return {};
    step = plain;
    range = range.hull(getGrid(found->second.terms.front().codes).range);
  }
  return Grid::get(EpsAttr::getPerTensor(builder.getContext(), *step), range);
}

/// Terms of very different ranges may leave no room for the usual tolerance.
double TensorMap::getFineTolerance(const AffineForm &form, double step) const {
  NDArray steps = NDArray::scalar(form.offset.getRank(), step);
  return std::max(fitsWords ? kInnerTolerance : kRoundingTolerance,
                  getLeastTolerance(*form.withoutClamp().over(steps)));
}

double TensorMap::getFineError(Value old, Grid grid) const {
  double step = *grid.eps.getPerTensorStep();
  auto found = forms.find(old);
  if (found == forms.end())
    return step / 2;
  const AffineForm &form = found->second;
  if (form.getPlainStep() == step)
    return form.error;
  return form.error + step * (0.5 + getFineTolerance(form, step));
}

Grid TensorMap::getFineGrid(ValueRange olds, int bits) {
  if (!avoidsFloat)
    return {};
  if (Grid exact = getDroppedGrid(olds);
      exact && static_cast<int>(exact.range.getBitWidth()) <= bits)
    return exact;
  if (bits < kMinFineBits ||
      llvm::none_of(olds, [&](Value old) { return forms.contains(old); }))
    return {};
  bits = fitsWords ? std::min(bits, 30) : bits;
  double magnitude = std::numeric_limits<float>::min();
  for (Value old : olds) {
    if (MaybeForm form = getForm(old)) {
      magnitude = std::max(magnitude, form->getMagnitude());
      continue;
    }
    std::optional<NDArray> constant = getUnbroadcastElements(old);
    if (!constant || !constant->isFinite())
      return {};
    magnitude = std::max(magnitude, constant->getMagnitude());
  }
  double step = std::ldexp(2.0, std::ilogb(magnitude) - bits);
  return Grid::get(EpsAttr::getPerTensor(builder.getContext(), step),
                   {-(int64_t{1} << bits), int64_t{1} << bits});
}

Value TensorMap::getFineCodes(Value old, Grid grid,
                              std::optional<Storage> storage) {
  const AffineForm &form = forms.at(old);
  auto [least, greatest] = form.getBounds();
  double step = *grid.eps.getPerTensorStep();
  grid.range = {std::llrint(least / step), std::llrint(greatest / step)};
  Rescaler rescaler(builder, getTensorType(old).getAxes(), avoidsFloat,
                    getFineTolerance(form, step));
  return rescaler.emitCodes(form, grid, storage);
}

Value TensorMap::emitConstantPart(Value old, EpsAttr eps, Storage storage) {
  Value codes = emitConstantCodes(
      builder, countSteps(*getUnbroadcastElements(old), eps), eps, storage);
  QTensorType type = getTensorType(codes);
  SmallVector<Axis> axes(type.getAxes());
  for (auto [axis, size] : llvm::zip_equal(axes, getTensorType(old).getSizes()))
    axis.size = size == 1 ? axis.size : size;
  return builder.createOrFold<BroadcastOp>(type.withAxes(axes), codes);
}

void TensorMap::recordStored(Value old, Value value) {
  stored.map(old, value);
  QTensorType type = getTensorType(old);
  Grid grid = type.getGrid();
  if (type.hasCodes() || !grid)
    return;
  Storage storage = Storage::forActivation(builder.getContext(), grid.range);
  forms[old] = AffineForm::of(
      EncodeOp::create(builder, storage.getType(type.getAxes(), grid), value));
}
