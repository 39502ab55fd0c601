//===- Aliases.cpp - Writes to memory that tensors share ------------------===//

#include "Aliases.h"

#include "qtensor/Support/StridedView.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

/// Returns the ops that lead from `base` to `view`, the last first.
static SmallVector<Operation *> getChain(Value base, Value view) {
  SmallVector<Operation *> chain;
  for (; view != base; view = chain.back()->getOperand(0))
    chain.push_back(view.getDefiningOp());
  return chain;
}

//===----------------------------------------------------------------------===//
// Undoing a view
//===----------------------------------------------------------------------===//

/// Returns `base` with `part` from `start` on along `axis`.
static Value splice(Emitter &e, Value base, int64_t axis, Size start,
                    Value part) {
  if (!part)
    return {};
  Size end = start + getTensorType(part).getSize(axis);
  std::optional<Size> rest = getTensorType(base).getSize(axis).minus(end);
  if (!rest)
    return e.fail("cannot assign to a part whose size is chosen at run time, "
                  "of an axis whose size is not");
  SmallVector<Value> parts{part};
  if (start != 0)
    parts.insert(parts.begin(), e.slice(base, axis, 0, start));
  if (rest->getUpperBound() > 0)
    parts.push_back(e.slice(base, axis, end, *rest));
  return e.concat(parts, axis);
}

Value aten::scatter(Emitter &e, Value base, int64_t axis,
                    ArrayRef<int64_t> positions, Value part) {
  if (!base || !part)
    return {};
  int64_t start = positions.front(), end = start + std::ssize(positions);
  if (llvm::equal(positions, llvm::seq(start, end)))
    return splice(e, base, axis, start, part);
  QTensorType type = getTensorType(base);
  if (!type.getSize(axis).isStatic()) {
    // The slice has each call check that the last position exists.
    e.slice(base, axis, *llvm::max_element(positions), 1);
    NDArray list = NDArray::alongAxis(type.getRank(), axis,
                                      SmallVector<double>(positions));
    return e.scatter(Update::Replace, base, e.indices(list), part, axis);
  }
  int64_t size = type.getSize(axis).getStatic();
  Ints sources = llvm::to_vector(llvm::seq(size));
  for (auto [index, position] : llvm::enumerate(positions))
    sources[position] = size + static_cast<int64_t>(index);
  return e.take(e.concat({base, part}, axis), axis, sources);
}

/// Returns the transpose that `op` starts with, if it is no more than that and
/// a reshape.
static std::optional<Ints> getPermutation(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Ints>>(op)
      .Case<TransposeOp, AlignOp, RegroupOp>(
          [](auto move) { return Ints(move.getPermutation()); })
      .Case<ReshapeOp, NameOp>([](auto move) {
        return llvm::to_vector(llvm::seq(move.getInput().getType().getRank()));
      })
      .Default([](Operation *) { return std::nullopt; });
}

/// Whether `bind` gives a dim to a tensor by repeating it, as `order` has to
/// for one that does not read the dim.
static bool isRepeat(BindOp bind) {
  auto broadcast = bind.getInput().getDefiningOp<BroadcastOp>();
  if (!broadcast || bind.getDims().size() != 1 || bind.getGroups().front() != 1)
    return false;
  SmallVector<Size> sizes = bind.getType().getSizes();
  sizes.insert(sizes.begin(), 1);
  return broadcast.getInput().getType().getSizes() == sizes;
}

static Value undoBind(Emitter &e, BindOp bind, Value update) {
  // A diagonal is where a repeated dim equals a new one that takes its place.
  SmallVector<Value> dims;
  Value isWritten;
  for (Value dim : bind.getDims()) {
    Value own = dim;
    if (llvm::is_contained(dims, dim) || dependsOn(bind.getInput(), dim)) {
      own = e.dim(dim.getDefiningOp<DimOp>().getName(), getDimSize(dim));
      Value left = e.createWithAxes<IndexOp>({}, dim);
      Value meets =
          e.compare(Relation::Equal, left, e.createWithAxes<IndexOp>({}, own));
      isWritten = isWritten ? e.minimum(isWritten, meets) : meets;
    }
    dims.push_back(own);
  }
  if (isWritten)
    update = e.select(isWritten, update,
                      e.bind(bind.getInput(), dims, bind.getGroups()));

  Ints groups(bind.getGroups());
  Ints axes = llvm::to_vector(llvm::seq(std::ssize(groups)));
  std::ranges::stable_partition(
      axes, [&](int64_t axis) { return groups[axis] != 0; });
  llvm::erase(groups, 0);
  return e.transpose(e.order(update, dims, groups),
                     invertPermutationVector(axes));
}

Value aten::writeThroughView(Emitter &e, Value base, Value view, Value update) {
  if (!view)
    return {};
  Operation *repeat = nullptr;
  for (Operation *op : getChain(base, view)) {
    if (op == repeat)
      continue;
    Value whole = op->getOperand(0);
    QTensorType type = getTensorType(whole);
    if (std::optional<Ints> permutation = getPermutation(op)) {
      update = e.transpose(
          e.reshape(update, applyPermutation(type.getSizes(), *permutation)),
          invertPermutationVector(*permutation));
      if (update && op->hasTrait<UsesNames>())
        update = e.createWithAxes<NameOp>(type.getAxes(), update);
    } else if (auto slice = dyn_cast<SliceOp>(op);
               slice && slice.getStep() == 1) {
      update = splice(e, whole, slice.getAxis(), slice.getStart(), update);
    } else if (slice) {
      if (!slice.isStatic())
        return e.fail(
            "cannot assign to a slice with a step along a run-time size");
      Ints positions = llvm::map_to_vector(
          llvm::seq(slice.getCount().getStatic()), [&](int64_t i) {
            return slice.getStart().getStatic() + i * slice.getStep();
          });
      update = scatter(e, whole, slice.getAxis(), positions, update);
    } else if (auto gather = dyn_cast<GatherOp>(op)) {
      std::optional<NDArray> positions =
          getConstantElements(gather.getIndices());
      update = positions
                   ? scatter(e, whole, gather.getAxis(),
                             Ints(positions->getValues()), update)
                   : e.scatter(Update::Replace, whole, gather.getIndices(),
                               update, gather.getAxis());
    } else if (auto bind = dyn_cast<BindOp>(op)) {
      // The update keeps a dim that the repeated tensor had all along.
      if (whole != base && isRepeat(bind))
        repeat = whole.getDefiningOp();
      update = repeat && repeat == whole.getDefiningOp()
                   ? e.unsqueeze(update, 0)
                   : undoBind(e, bind, update);
    } else if (auto order = dyn_cast<OrderOp>(op)) {
      Ints groups(order.getGroups());
      groups.append(type.getRank(), 0);
      update = e.bind(update, order.getDims(), groups);
    } else {
      return e.fail("this writes to an expanded tensor, whose elements share "
                    "memory; clone it first");
    }
  }
  return update;
}

//===----------------------------------------------------------------------===//
// Who shares what
//===----------------------------------------------------------------------===//

void Aliases::giveOwnMemory(Tensor &tensor, bool isRowMajor) {
  tensor.memory = std::make_shared<Memory>(tensor.value, isRowMajor, clock);
  tensor.viewed = tensor.value;
  memories.push_back(tensor.memory);
}

void Aliases::share(const Tensor &source, Tensor &view) {
  view.memory = source.memory;
  view.viewed = source.viewed;
}

void Aliases::mayShare(const Tensor &first, const Tensor &second) {
  first.memory->maybeSame.push_back(second.memory.get());
  second.memory->maybeSame.push_back(first.memory.get());
}

/// Returns the strides that PyTorch has for `tensor`, if they are known.
static std::optional<StridedView> getStrides(const Tensor &tensor) {
  if (!tensor.memory->isRowMajor)
    return {};
  std::optional view =
      StridedView::getDense(getTensorType(tensor.viewed).getSizes());
  SmallVector<Operation *> chain = getChain(tensor.viewed, tensor.value);
  for (Operation *op : llvm::reverse(chain)) {
    SmallVector<Size> sizes = getTensorType(op->getResult(0)).getSizes();
    if (std::optional<Ints> permutation = getPermutation(op)) {
      view = view->transpose(*permutation).reshape(sizes);
    } else if (auto slice = dyn_cast<SliceOp>(op)) {
      Ints steps(sizes.size(), 1);
      steps[slice.getAxis()] = slice.getStep();
      view = view->slice(SmallVector<Size>(sizes.size(), 0), sizes, steps);
    } else {
      return {};
    }
    if (!view)
      return {};
  }
  return view;
}

std::optional<bool> Aliases::isContiguous(const Tensor &tensor) {
  if (tensor.value == tensor.viewed && tensor.memory->isRowMajor)
    return true;
  std::optional<StridedView> view = getStrides(tensor);
  if (!view)
    return std::nullopt;
  Size count = getProduct(view->sizes);
  std::optional<StridedView> flat = view->reshape(count);
  return count == 1 || (flat && flat->strides.front() == 1);
}

std::optional<bool> Aliases::canView(const Tensor &source,
                                     const Tensor &result) {
  if (source.value == result.value)
    return true;
  // Dims have no known strides, so flattening them may or may not copy.
  if (auto order = result.value.getDefiningOp<OrderOp>())
    return order.getGroups().size() == order.getDims().size()
               ? std::optional(true)
               : std::nullopt;
  auto regroup = result.value.getDefiningOp<RegroupOp>();
  if (regroup && regroup.getFrom().size() == 1)
    return true;
  std::optional<StridedView> view = getStrides(source);
  if (!view)
    return std::nullopt;
  if (regroup)
    view = view->transpose(regroup.getPermutation());
  return view->reshape(getTensorType(result.value).getSizes()).has_value();
}

//===----------------------------------------------------------------------===//
// Reads and writes
//===----------------------------------------------------------------------===//

static InFlightDiagnostic reportUnsureAlias(Location write) {
  return emitError(write)
         << "this in-place op writes to memory that another tensor may or may "
            "not share, and that one is read later; use the out-of-place op";
}

LogicalResult Aliases::read(Tensor &tensor, Location loc) const {
  Memory &memory = *tensor.memory;
  if (memory.spoiledBy) {
    reportUnsureAlias(*memory.spoiledBy).attachNote(loc)
        << "the other tensor is read here";
    return failure();
  }
  memory.lastReadAt = clock;
  if (tensor.viewed == memory.contents)
    return success();

  // The reader may be in a loop, which the view outlives.
  OpBuilder builder(loc.getContext());
  if (memory.lastWrite)
    builder.setInsertionPointAfter(memory.lastWrite);
  else
    builder.setInsertionPointAfterValue(memory.contents);
  SmallVector<Operation *> chain = getChain(tensor.viewed, tensor.value);
  tensor.value = tensor.viewed = memory.contents;
  for (Operation *op : llvm::reverse(chain)) {
    // What was written may not depend on the dims.
    if (auto order = dyn_cast<OrderOp>(op)) {
      Value ordered =
          Emitter(op->getLoc(), builder.getBlock(), builder.getInsertionPoint())
              .order(tensor.value, order.getDims(), order.getGroups());
      if (!ordered)
        return failure();
      tensor.value = ordered;
      continue;
    }
    Operation *replayed = builder.clone(*op);
    replayed->setOperand(0, tensor.value);
    tensor.value = replayed->getResult(0);
  }
  return success();
}

LogicalResult Aliases::spoilAliases(Emitter &e, Memory &written) const {
  SetVector<Memory *> reached;
  reached.insert(&written);
  for (size_t index = 0; index < reached.size(); ++index)
    reached.insert_range(reached[index]->maybeSame);
  if (llvm::any_of(reached, std::mem_fn(&Memory::isInput)))
    return e.emitError() << kWritesInputMessage;
  for (Memory *other : llvm::drop_begin(reached)) {
    other->spoiledBy = e.getLoc();
    // What the body of a loop has read, it reads again after this write.
    if (llvm::any_of(scopes, [&](Scope scope) {
          return !scope.condition && other->createdAt < scope.enteredAt &&
                 other->lastReadAt >= scope.enteredAt;
        }))
      return reportUnsureAlias(e.getLoc());
  }
  return success();
}

LogicalResult Aliases::write(Emitter &e, Tensor &target, Value update) const {
  Memory &memory = *target.memory;
  if (memory.isConstant)
    return e.emitError() << "this writes to a view of the model's weights, so "
                            "the model has no fixed result; clone them first";
  SmallVector<Size> sizes = getTensorType(target.value).getSizes();
  if (getTensorType(update).getSizes() != sizes)
    return e.emitError() << "this in-place op would change the shape "
                         << getTensorType(target.value).getAxes();
  for (Scope scope : scopes) {
    if (scope.enteredAt <= memory.createdAt)
      continue;
    if (!scope.condition)
      return e.emitError() << "this writes to a tensor from outside of a loop "
                              "that runs on tensor values; assign the result "
                              "of an out-of-place op to the variable instead";
    update = e.select(scope.condition, update, target.value);
  }
  Value contents = writeThroughView(e, target.viewed, target.value, update);
  if (!contents)
    return failure();
  memory.contents = contents;
  memory.lastWrite = e.getLastOp();
  return spoilAliases(e, memory);
}

SmallVector<Value> Aliases::getConditions() const {
  SmallVector<Value> conditions;
  for (Scope scope : scopes)
    if (scope.condition)
      conditions.push_back(scope.condition);
  return conditions;
}
