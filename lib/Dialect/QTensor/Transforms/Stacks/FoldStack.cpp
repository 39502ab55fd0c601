//===- FoldStack.cpp - Turn stacks of slices into views -------------------===//

#include "../DeclaredGrids.h"
#include "../Views.h"
#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_FOLDSTACKPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static SmallVector<Size> getLongSizes(ArrayRef<Size> sizes) {
  return llvm::filter_to_vector(sizes, [](Size size) { return size != 1; });
}

static int64_t getStart(SliceOp slice) { return slice.getStart().getStatic(); }
static int64_t getCount(SliceOp slice) { return slice.getCount().getStatic(); }

/// Returns the static slice that `part` is, but for axes of size 1, or null.
static SliceOp findSlice(Value part) {
  Value source = part;
  while (auto reshape = source.getDefiningOp<ReshapeOp>())
    source = reshape.getInput();
  bool keepsLongAxes = getLongSizes(getTensorType(source).getSizes()) ==
                       getLongSizes(getTensorType(part).getSizes());
  auto slice = source.getDefiningOp<SliceOp>();
  return keepsLongAxes && slice && slice.isStatic() ? slice : nullptr;
}

/// Returns the one slice that `slices` make up end to end, if they do.
static Value joinEndToEnd(TensorBuilder &b, MutableArrayRef<SliceOp> slices) {
  SliceOp first = slices.front();
  int64_t step = getCount(first) > 1 ? first.getStep()
                                     : getStart(slices[1]) - getStart(first);
  int64_t count = 0;
  for (SliceOp slice : slices) {
    if (step < 1 || getStart(slice) != getStart(first) + count * step ||
        (getCount(slice) > 1 && slice.getStep() != step))
      return {};
    count += getCount(slice);
  }
  return b.slice(first.getInput(), first.getAxis(), getStart(first), count,
                 step);
}

/// Returns a view of the source with a new axis that numbers `slices`, just in
/// front of the one that they cut, if they are alike and evenly spaced.
static Value numberSlices(TensorBuilder &b, MutableArrayRef<SliceOp> slices) {
  SliceOp first = slices.front();
  int64_t axis = first.getAxis(), count = getCount(first);
  int64_t spacing = getStart(slices[1]) - getStart(first);
  for (auto [index, slice] : llvm::enumerate(slices))
    if (getCount(slice) != count || slice.getStep() != first.getStep() ||
        getStart(slice) !=
            getStart(first) + static_cast<int64_t>(index) * spacing)
      return {};

  // Each slice must lie within one row of a window that fits into the source.
  SmallVector<Size> sizes = first.getInput().getType().getSizes();
  int64_t window = std::ssize(slices) * spacing;
  int64_t start = std::min(getStart(first), sizes[axis].getStatic() - window);
  int64_t offset = getStart(first) - start;
  if (start < 0 || offset + (count - 1) * first.getStep() >= spacing)
    return {};
  sizes[axis] = spacing;
  sizes.insert(sizes.begin() + axis, std::ssize(slices));
  Value rows = b.reshape(b.slice(first.getInput(), axis, start, window), sizes);
  return b.slice(rows, axis + 1, offset, count, first.getStep());
}

/// Returns a view that holds what `op` gives, or null if there is none.
static Value findView(ConcatOp op) {
  SmallVector<SliceOp> slices = llvm::map_to_vector(op.getInputs(), findSlice);
  SliceOp first = slices.front();
  if (slices.size() < 2 || !llvm::all_of(slices, [&](SliceOp slice) {
        return slice && isSameTensor(slice.getInput(), first.getInput()) &&
               slice.getAxis() == first.getAxis();
      }))
    return {};

  TensorBuilder b(op);
  auto getSizes = [](Value value) { return getTensorType(value).getSizes(); };
  ArrayRef<Axis> axes = op.getType().getAxes();
  if (op.getAxis() == first.getAxis() &&
      llvm::equal(op.getInputs(), slices, [&](Value part, Value slice) {
        return getSizes(part) == getSizes(slice);
      }))
    return joinEndToEnd(b, slices);
  if (!llvm::all_equal(llvm::map_range(op.getInputs(), getSizes)))
    return {};

  Value numbered =
      getCount(first) == 1 && llvm::all_equal(llvm::map_range(slices, getSizes))
          ? joinEndToEnd(b, slices)
          : numberSlices(b, slices);
  if (!numbered)
    return {};
  // The axis that numbers the parts goes behind as many long axes as the concat
  // has in front of its own.
  SmallVector<Size> rest = getSizes(numbered);
  rest.erase(rest.begin() + first.getAxis());
  auto countLong = [](ArrayRef<Size> sizes, size_t end) {
    return getLongSizes(sizes.take_front(end)).size();
  };
  size_t wanted = countLong(op.getType().getSizes(), op.getAxis());
  int64_t place = std::min(op.getAxis(), std::ssize(rest));
  while (countLong(rest, place) != wanted)
    place += countLong(rest, place) < wanted ? 1 : -1;
  return b.reshapeTo(b.moveAxis(numbered, first.getAxis(), place), axes);
}

/// Returns the input of a move that changes nothing but names, or null.
static Value findUnmoved(Operation *op) {
  if (!hasAnyTrait<IsView>(op))
    return {};
  QTensorType input = getTensorType(op->getOperand(0));
  auto transpose = dyn_cast<TransposeOp>(op);
  bool isSame =
      input.getSizes() == getTensorType(op->getResult(0)).getSizes() &&
      input.getGrid() == getGrid(op->getResult(0)) &&
      (!transpose || llvm::is_sorted(transpose.getPermutation()));
  return isSame ? op->getOperand(0) : Value();
}

static LogicalResult foldStacks(func::FuncOp function) {
  DeclaredGridKeeper keeper(function);
  function.walk([](ConcatOp op) {
    Value view = findView(op);
    if (!view || (getGrid(op) && !getGrid(view)))
      return;
    // A stack of stacks must see the slices that this one has become.
    while (Value input = view.getDefiningOp()
                             ? findUnmoved(view.getDefiningOp())
                             : Value())
      view = input;
    op.replaceAllUsesWith(view);
  });
  function.walk([](Operation *op) {
    if (Value input = findUnmoved(op))
      op->getResult(0).replaceAllUsesWith(input);
  });
  eraseDeadOps(function);
  return success();
}

namespace {
struct FoldStack final : qtensor::impl::FoldStackPassBase<FoldStack> {
  void runOnOperation() override {
    if (failed(transformFunctions(getOperation(), Precondition::Positional,
                                  foldStacks)))
      signalPassFailure();
  }
};
} // namespace
