//===- StateUpdate.cpp - Update a state where it is -----------------------===//

#include "StateUpdate.h"

#include "KernelContents.h"
#include "Layouts.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qtensor;

using exec::ViewAttr;

bool qtensor::isSameMemory(ViewAttr lhs, ViewAttr rhs) {
  // Reshaping a view to its own sizes drops the strides that do not matter.
  ArrayRef<Size> sizes = lhs.getSizes();
  return sizes == rhs.getSizes() && lhs.reshape(sizes) == rhs.reshape(sizes);
}

/// Whether `op` only moves the elements of its first operand about, and so may
/// leave them where they are.
static bool isRearrangement(Operation *op) {
  return isReshape(op) || isStridedView(op);
}

/// Returns the op of `block` whose launch runs `op`, or the loop around that.
static Operation *findLaunchingOp(Operation *op, Block *block) {
  op = block->findAncestorOpInBlock(*op);
  Operation *last = op;
  for (OpOperand &use : op->getUses())
    if (isComputedInUser(use))
      if (Operation *own = findLaunchingOp(use.getOwner(), block);
          last->isBeforeInBlock(own))
        last = own;
  return last;
}

/// Whether `tensor`, or a view of it, is read by `update` or later, other than
/// through the uses that the update leaves where they are.
static bool isReadFrom(Value tensor, Operation *update,
                       ArrayRef<OpOperand *> kept) {
  return llvm::any_of(tensor.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (llvm::is_contained(kept, &use) ||
        (!isLoaded(use) && !isComputedInUser(use)))
      return false;
    if (isRearrangement(user) || isa<tensor::ExtractSliceOp>(user))
      return isReadFrom(user->getResult(0), update, kept);
    return !findLaunchingOp(user, update->getBlock())->isBeforeInBlock(update);
  });
}

namespace {
/// Follows a state's next value back to its current one.
struct UpdateFinder {
  /// Returns where `tensor` is in the state, or null if it cannot be there.
  ViewAttr locate(Value tensor, bool mayAppend);
  /// Likewise, for an op that changes some of `base`.
  ViewAttr overwrite(Operation *op, Value base, ArrayRef<OpOperand *> kept);
  ViewAttr locateConcat(tensor::ConcatOp concat, bool mayAppend);
  /// Returns the tensor of the result's sizes whose own part `part` is, if any.
  Value findBase(tensor::ConcatOp concat, Value part, Size start) const;

  Value current;
  ViewAttr currentView;
  const SymbolicShapes &shapes;
  SmallVector<StateUpdate> updates = {};
};
} // namespace

ViewAttr UpdateFinder::locate(Value tensor, bool mayAppend) {
  if (tensor == current)
    return currentView;
  Operation *op = tensor.getDefiningOp();
  if (!op)
    return {};
  if (isReshape(op)) {
    ViewAttr view = locate(skipReshapes(tensor), mayAppend);
    return view ? view.reshape(shapes.getSizes(tensor)) : view;
  }
  if (isStridedView(op)) {
    ViewAttr view = locate(op->getOperand(0), mayAppend);
    return view ? view.transpose(*matchTranspose(op)) : view;
  }
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    OpOperand &first = loop.getInitArgsMutable()[0];
    return overwrite(loop, first.get(), &first);
  }
  auto concat = dyn_cast<tensor::ConcatOp>(op);
  return concat ? locateConcat(concat, mayAppend) : nullptr;
}

ViewAttr UpdateFinder::overwrite(Operation *op, Value base,
                                 ArrayRef<OpOperand *> kept) {
  ViewAttr view = locate(base, /*mayAppend=*/false);
  // Earlier values were dead by the last update.
  if (!view ||
      isReadFrom(updates.empty() ? current : updates.back().op->getResult(0),
                 op, kept))
    return {};
  updates.push_back({op, view, /*overwrites=*/true});
  return view;
}

Value UpdateFinder::findBase(tensor::ConcatOp concat, Value part,
                             Size start) const {
  auto slice = part.getDefiningOp<tensor::ExtractSliceOp>();
  if (!slice || !slice.hasUnitStride() ||
      shapes.getSizes(slice.getSource()) != shapes.getSizes(concat))
    return {};
  SmallVector<Size> starts(concat.getRank(), 0);
  starts[concat.getDim()] = start;
  return shapes.resolve(slice.getMixedOffsets()) == starts ? slice.getSource()
                                                           : Value();
}

ViewAttr UpdateFinder::locateConcat(tensor::ConcatOp concat, bool mayAppend) {
  // An update of a slice keeps the parts on either side of it.
  Value base;
  SmallVector<OpOperand *> kept;
  Size start = 0;
  for (OpOperand &part : concat->getOpOperands()) {
    Value own = findBase(concat, part.get(), start);
    if (own && (!base || own == base)) {
      base = own;
      kept.push_back(&part);
    }
    start = start + shapes.getSizes(part.get())[concat.getDim()];
  }
  if (base)
    return overwrite(concat, base, kept);

  ViewAttr view =
      mayAppend ? locate(concat.getInputs().front(), mayAppend) : nullptr;
  if (!view)
    return {};
  view = view.slice(SmallVector<Size>(concat.getRank(), 0),
                    shapes.getSizes(concat));
  updates.push_back({concat, view, /*overwrites=*/false});
  return view;
}

SmallVector<StateUpdate>
qtensor::findUpdatesInPlace(Value current, ViewAttr currentView, Value next,
                            ViewAttr nextView, const SymbolicShapes &shapes) {
  UpdateFinder finder{current, currentView, shapes};
  // No op on the way drops an element, so all of them then lie in the state.
  ViewAttr view = finder.locate(next, /*mayAppend=*/true);
  if (!view || !isSameMemory(view, nextView))
    return {};
  return std::move(finder.updates);
}
