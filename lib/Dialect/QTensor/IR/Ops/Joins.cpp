//===- Joins.cpp - gather and concat --------------------------------------===//

#include "OpSupport.h"

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// gather
//===----------------------------------------------------------------------===//

static bool hasConstantIndices(GatherOp op) {
  Operation *source = op.getIndices().getDefiningOp();
  if (isa_and_present<QuantizeOp, DequantizeOp>(source))
    source = source->getOperand(0).getDefiningOp();
  return isa_and_present<ConstantOp>(source);
}

FailureOr<DimRule> GatherOp::getDimRule() {
  // gather_c1, gather_c2
  if (failed(verifyHasAxis(*this, getInput(), getAxis())))
    return failure();
  QTensorType input = getInput().getType();
  SmallVector<Axis> others(input.getAxes());
  others[getAxis()] = {};
  FailureOr<SmallVector<Axis>> axes =
      broadcastAxes(*this, others, getIndices());
  if (failed(axes))
    return failure();

  DimRule rule = DimRule::forResult(*axes);
  // An axis that is only flipped, padded or resized is still the same one.
  Size size = input.getSize(getAxis());
  DimRule::OperandAxis &gathered = rule.addAlignedOperand(others)[getAxis()];
  if (hasConstantIndices(*this))
    gathered.access = AxisAccess::Remapped;
  else
    gathered = {{rule.addFactor(size, FactorKind::Opaque)}};
  rule.addAlignedOperand(getIndices().getType().getAxes());
  requirePositions(rule, size, getType().getNumElements());
  return rule;
}

Grid GatherOp::inferGrid() {
  return getAlignedGrid(
      *this, 0, [&](const NDArray &steps) -> std::optional<NDArray> {
        std::optional<TypedArray> indices = getConstantCounts(getIndices());
        if (!indices)
          return std::nullopt;
        return steps.take(getAxis(), NDArray::widen(*indices));
      });
}

NDArray GatherOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  return arrays[0]->take(getAxis(), *arrays[1]);
}

MutableArrayRef<OpOperand> GatherOp::getCopiedOperands() {
  return getInputMutable();
}

void GatherOp::shiftAxes(int64_t count) { setAxis(getAxis() + count); }

OpFoldResult GatherOp::fold(FoldAdaptor adaptor) {
  auto positions = dyn_cast_if_present<ElementsAttr>(adaptor.getIndices());
  if (!positions || !getIndices().getType().hasCodes() ||
      getGrid(getIndices()).zeroPoint != 0)
    return {};
  return foldMovement(*this, adaptor.getInput(), [&](const TypedArray &input) {
    return input.take(getAxis(), NDArray::fromAttr(positions));
  });
}

//===----------------------------------------------------------------------===//
// concat
//===----------------------------------------------------------------------===//

FailureOr<DimRule> ConcatOp::getDimRule() {
  // concat_c1
  if (getInputs().empty())
    return emitOpError("needs at least one input");
  QTensorType first = getTensorType(getInputs().front());
  SmallVector<Size> sizes = first.getSizes();
  Size total = 0;
  for (Value input : getInputs()) {
    if (failed(verifyHasAxis(*this, input, getAxis())))
      return failure();
    // concat_c2
    QTensorType type = getTensorType(input);
    sizes[getAxis()] = type.getSize(getAxis());
    if (sizes != type.getSizes())
      return emitOpError() << "cannot join shapes " << first.getAxes()
                           << " and " << type.getAxes() << " along axis "
                           << getAxis();
    total = total + sizes[getAxis()];
  }
  sizes[getAxis()] = total;
  SmallVector<Axis> axes = getUnnamedAxes(sizes);
  DimRule rule = DimRule::forResult(axes);
  rule.addAlignedOperand(axes)[getAxis()].access = AxisAccess::Remapped;
  rule.operands.resize(getInputs().size(), rule.operands.front());
  return rule;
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

NDArray ConcatOp::evaluate(OperandArrays arrays, const SymbolValues &symbols) {
  SmallVector<int64_t> shape = symbols.getShape(getType());
  int64_t axis = getAxis(), start = 0;
  NDArray result(shape);
  for (const NDArray *part : arrays) {
    forEachIndex(part->getShape(), [&](Index index) {
      SmallVector<int64_t> target(index);
      target[axis] += start;
      result.at(target) = part->at(index);
    });
    start += part->getShape()[axis];
  }
  return result;
}

void ConcatOp::shiftAxes(int64_t count) { setAxis(getAxis() + count); }

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  if (getInputs().size() == 1 && ifSameType(*this, getInputs().front()))
    return getInputs().front();
  if (!getType().getNumElements().isStatic())
    return {};
  SmallVector<TypedArray, 0> parts;
  for (Value input : getInputs()) {
    // Folding floats would erase the eps that one of them may be declared with.
    std::optional<TypedArray> part = getUnbroadcastArray(input);
    if (!part || (getGrid(input) && !getType().hasCodes()))
      return {};
    parts.push_back(*part);
  }
  for (auto [part, input] : llvm::zip_equal(parts, getInputs()))
    part = part.broadcastTo(getTensorType(input).getShape());
  return TypedArray::concat(parts, getAxis()).toAttr();
}
