//===- StateLayouts.cpp - How states lie in memory ------------------------===//

#include "StateLayouts.h"

#include "qtensor/Support/LinalgConventions.h"
#include "qtensor/Support/StridedView.h"

using namespace mlir;
using namespace mlir::qtensor;

FailureOr<StateLayouts> StateLayouts::choose(ArrayRef<func::FuncOp> entries,
                                             ArrayRef<SymbolicShapes> shapes,
                                             const Target &target) {
  FailureOr<StateDeclarations> declarations = declareStates(
      entries, [&](func::FuncOp entry, Value tensor, DictionaryAttr attrs) {
        const SymbolicShapes &own =
            shapes[llvm::find(entries, entry) - entries.begin()];
        return StateDeclaration{
            own.getAxes(tensor, attrs.getAs<ArrayAttr>(kAxesAttrName)),
            getDtype(getElementTypeOrSelf(tensor), attrs)};
      });
  if (failed(declarations))
    return failure();
  StateLayouts states(std::move(*declarations), target);
  if (states.declarations.empty())
    return states;
  for (func::FuncOp entry : entries) {
    Layouts wishes(entry, target, states.innerAxes);
    for (auto [index, argument] : llvm::enumerate(entry.getArguments()))
      if (StringAttr state = getStateRead(entry, index);
          state && wishes.getInnerAxis(argument))
        states.innerAxes.try_emplace(state, wishes.getInnerAxis(argument));
  }
  for (StringAttr state : llvm::make_first_range(states.declarations))
    states.innerAxes.try_emplace(state);
  return states;
}

SmallVector<int64_t> StateLayouts::getStrides(StringAttr name) const {
  constexpr int64_t kLineBytes = 64, kCollidingBytes = 512;
  const StateDeclaration &state = getDeclaration(name);
  SmallVector<Size> room(ArrayRef<int64_t>(state.getBounds()));
  std::optional<int64_t> inner = innerAxes.at(name);
  // Rows that a tile walks down start on lines, of different cache sets.
  int64_t width = getByteWidth(state.dtype);
  if (inner && (!state.axes[*inner].size.isStatic() ||
                (*inner + 1 != std::ssize(room) &&
                 room[*inner].getStatic() * width >= kCollidingBytes))) {
    int64_t bytes =
        llvm::divideCeilSigned(room[*inner].getStatic() * width, kLineBytes) *
        kLineBytes;
    if (target->hasCacheSets && bytes % kCollidingBytes == 0)
      bytes += kLineBytes;
    room[*inner] = bytes / width;
  }
  return llvm::map_to_vector(StridedView::getDense(room, inner).strides,
                             std::mem_fn(&Size::getStatic));
}
