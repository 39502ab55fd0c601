//===- Sorts.cpp - argsort ------------------------------------------------===//

#include "OpSupport.h"

using namespace mlir;
using namespace mlir::qtensor;

FailureOr<DimRule> ArgsortOp::getDimRule() {
  // argsort_c1
  if (failed(verifyHasAxis(*this, getInput(), getAxis())))
    return failure();
  // argsort_c2
  SmallVector<Axis> axes(getInput().getType().getAxes());
  Size size = axes[getAxis()].size, count = getCount();
  std::optional<Size> room = size.getRoomBeyond(count);
  if (count.getFactor() < 1 || !room || room->getUpperBound() < 0)
    return emitOpError() << "cannot take " << count
                         << " positions of an axis of size " << size;
  if (count != size)
    axes[getAxis()] = {count};
  DimRule rule = DimRule::forResult(axes);
  unsigned keys = rule.addFactor(size, FactorKind::Reduction);
  rule.addAlignedOperand(axes)[getAxis()] = {{keys}};
  if (count != size)
    rule.minimums = {{count, 1}, {*room, 0}};
  return rule;
}

Grid ArgsortOp::inferGrid() {
  return Grid::get(
      EpsAttr::getPerTensor(getContext(), 1),
      {0, getInput().getType().getSize(getAxis()).getUpperBound() - 1});
}

NDArray ArgsortOp::evaluate(OperandArrays arrays, const SymbolValues &symbols) {
  const NDArray &input = *arrays[0];
  NDArray result(symbols.getShape(getType()));
  SmallVector<int64_t> lines(input.getShape());
  int64_t size = std::exchange(lines[getAxis()], 1);
  forEachIndex(lines, [&](Index first) {
    SmallVector<int64_t> index(first);
    auto at = [&](int64_t position) -> Index {
      index[getAxis()] = position;
      return index;
    };
    auto order = llvm::to_vector(llvm::seq(size));
    llvm::stable_sort(order, [&](int64_t i, int64_t j) {
      double a = input.at(at(i)), b = input.at(at(j));
      if (getDescending())
        std::swap(a, b);
      return a < b || (std::isnan(b) && !std::isnan(a));
    });
    for (int64_t place : llvm::seq(result.getShape()[getAxis()]))
      result.at(at(place)) = static_cast<double>(order[place]);
  });
  return result;
}

void ArgsortOp::shiftAxes(int64_t count) { setAxis(getAxis() + count); }

bool ArgsortOp::canSortCodes() {
  Grid grid = getGrid(getInput());
  return grid && !variesAlong(grid.eps, getAxis());
}

LogicalResult ArgsortOp::verify() {
  // argsort_c4
  QTensorType input = getInput().getType();
  if (input.hasCodes() ? !canSortCodes() : !input.getElementType().isF32())
    return emitOpError("needs f32, or codes with one step along its axis");
  // argsort_c5
  if (!holdsPositions(*this, inferGrid()))
    return emitOpError("must give codes with eps 1, no zero point and a range "
                       "that holds them");
  return success();
}
