//===- RowGroup.cpp - Kernels that work on the same rows ------------------===//

#include "RowGroup.h"

#include "../Plan/ContractionPlan.h"
#include "../Plan/KernelLoops.h"
#include "RowReduction.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

/// Returns the schedule's buffer for an argument of the step's kernel, or null.
static Value getPassed(exec::LaunchOp launch, Value argument) {
  auto own = dyn_cast_if_present<BlockArgument>(argument);
  return own ? launch.getBuffers()[own.getArgNumber()] : Value();
}

/// Whether `nest` is a product that is better off with tiles of its own.
/// Constant weights would be read again for each block, and an instruction of
/// several rows needs many, unless it loads them straight into registers.
static bool needsOwnTiles(const LoopNest &nest, const Target &target) {
  const Expression *reduction = nest.value.findReduction();
  if (!reduction || isRowReduction(nest))
    return false;
  if (llvm::any_of(nest.getStepAccesses(), [&](unsigned index) {
        return nest.accesses[index].constant;
      }))
    return true;
  if (!needsPlan(nest))
    return false;
  std::optional<ContractionPlan> plan = llvm::expectedToOptional(
      ContractionPlan::choose(nest, target, /*isInBlock=*/false));
  return plan && plan->instruction->rows > 1 &&
         !plan->instruction->splitsFactors;
}

FailureOr<Step> Step::of(exec::LaunchOp launch, func::FuncOp kernel,
                         const Target &target) {
  constexpr int64_t kMaxRowLength = 1 << 15;
  Step step{launch, kernel};
  for (exec::LoadOp load : kernel.getOps<exec::LoadOp>())
    step.reads.insert(getPassed(launch, load.getBuffer()));
  for (exec::StoreOp store : kernel.getOps<exec::StoreOp>())
    step.writes.insert(getPassed(launch, store.getBuffer()));
  auto stores = kernel.getOps<exec::StoreOp>();
  // A state is overwritten as late as it can be, since a run may yet fail.
  if (!llvm::hasSingleElement(stores) || launch.getBlockRows() ||
      launch.getOverwrites() || findSerialLoop(kernel))
    return step;

  FailureOr<LoopNest> nest =
      LoopNest::build(*stores.begin(), launch.getBuffers());
  if (failed(nest))
    return failure();
  if (needsOwnTiles(*nest, target))
    return step;
  step.store = *stores.begin();
  step.nest = *LoopNest::describe(step.store, launch.getBuffers());
  step.reducesRows =
      isRowReduction(*nest) &&
      (nest->numParallelLoops == 0 ||
       nest->getTripCount(nest->getReductionLoops()).getUpperBound() <=
           kMaxRowLength);
  return step;
}

bool Step::conflictsWith(const Step &other) const {
  auto overlap = [](const SetVector<Value> &some,
                    const SetVector<Value> &others) {
    return llvm::any_of(some,
                        [&](Value buffer) { return others.contains(buffer); });
  };
  return overlap(writes, other.reads) || overlap(writes, other.writes) ||
         overlap(reads, other.writes);
}

//===----------------------------------------------------------------------===//
// Finding the same rows
//===----------------------------------------------------------------------===//

/// Whether `size` is at least `other`, unless one is empty.
static bool covers(Size size, Size other) {
  return size.divide(other) ||
         (other.isStatic() && size.getFactor() >= other.getStatic());
}

/// Whether the addresses that `access` reaches for one row end before the next
/// can begin.
static bool keepsRowsApart(const LoopNest &nest, const Access &access,
                           ArrayRef<int64_t> axes) {
  SmallVector<int64_t> inner, outer;
  for (int64_t loop : llvm::seq(std::ssize(nest.sizes))) {
    if (llvm::is_contained(axes, loop))
      outer.push_back(loop);
    else if (nest.sizes[loop] != 1 && access.dependsOn(loop))
      inner.push_back(loop);
  }
  auto getStride = [&](int64_t loop) {
    return access.strides[loop].getUpperBound();
  };
  std::ranges::sort(inner, {}, getStride);
  inner.push_back(*std::ranges::min_element(outer, {}, getStride));
  Size reach = 1, pitch = access.strides[inner.back()];
  for (int64_t loop : inner) {
    if (!access.dependsOn(loop) || !covers(access.strides[loop], reach))
      return false;
    reach = access.strides[loop] * nest.sizes[loop];
  }
  return !access.computed && llvm::all_of(outer, [&](int64_t loop) {
    return access.strides[loop].divide(pitch);
  });
}

/// Whether the offset of `access` only picks a part of each row.
static bool staysInRow(const LoopNest &nest, const Access &access,
                       ArrayRef<int64_t> axes) {
  if (!llvm::all_of(access.offset, std::mem_fn(&Size::isStatic)) ||
      llvm::any_of(access.strides,
                   [](Size stride) { return stride.getFactor() < 0; }))
    return false;
  int64_t last = access.getStaticOffset(), pitch = INT64_MAX;
  for (auto [loop, size, stride] :
       llvm::enumerate(nest.sizes, access.strides)) {
    if (llvm::is_contained(axes, static_cast<int64_t>(loop)))
      pitch = std::min(pitch, stride.getFactor());
    else
      last += (size.getUpperBound() - 1) * stride.getUpperBound();
  }
  return last < pitch;
}

auto RowGroup::getUses(Step &step, ArrayRef<int64_t> axes) const
    -> SmallVector<Use, 0> {
  SmallVector<Use, 0> found;
  for (auto [index, access] : llvm::enumerate(step.nest.accesses)) {
    if (!access.buffer)
      continue;
    Use &use = found.emplace_back(getPassed(step.launch, access.buffer),
                                  index == 0, getByteWidth(access.storageType));
    if (!axes.empty() && !keepsRowsApart(step.nest, access, axes))
      continue;
    use.rows = Rows();
    for (int64_t loop : axes)
      use.rows->strides.push_back(access.strides[loop]);
    if (!axes.empty() && !staysInRow(step.nest, access, axes))
      use.rows->offset.assign(access.offset.begin(), access.offset.end());
  }
  return found;
}

RowGroup::RowGroup(Step &seed, size_t blockAxis) : seed(seed), steps{&seed} {
  ArrayRef<Size> all = seed.store.getView().getSizes();
  SmallVector<int64_t> &axes = rowAxes[&seed];
  llvm::copy_if(llvm::seq(std::ssize(all)), std::back_inserter(axes),
                [&](int64_t axis) { return all[axis] != 1; });
  std::ranges::stable_partition(
      axes, [&](int64_t axis) { return std::cmp_not_equal(axis, blockAxis); });
  sizes = llvm::map_to_vector(axes, [&](int64_t axis) { return all[axis]; });
  uses = getUses(seed, axes);
}

/// Returns the axes along which `step` walks a buffer as the group's rows do.
std::optional<SmallVector<int64_t>> RowGroup::findRowAxes(Step &step) const {
  ArrayRef<Size> own = step.store.getView().getSizes();
  for (const Access &access : step.nest.accesses) {
    for (const Use &use : uses) {
      if (!use.rows || use.buffer != getPassed(step.launch, access.buffer))
        continue;
      SmallVector<int64_t> axes;
      for (auto [size, stride] : llvm::zip_equal(sizes, use.rows->strides)) {
        auto all = llvm::seq(std::ssize(own));
        auto found = llvm::find_if(all, [&](int64_t axis) {
          return own[axis] == size && step.nest.sizes[axis] == size &&
                 access.strides[axis] == stride &&
                 !llvm::is_contained(axes, axis);
        });
        if (found != all.end())
          axes.push_back(*found);
      }
      // A group with no rows runs on one thread, so it takes only single
      // numbers.
      if (axes.size() == sizes.size() &&
          (!axes.empty() || getProduct(own) == 1))
        return axes;
    }
  }
  return std::nullopt;
}

static bool isMatmul(const Step &step) {
  return !step.reducesRows && step.nest.getStepAccesses().size() == 2;
}

bool RowGroup::tryAdd(Step &step, bool isFirst) {
  std::optional<SmallVector<int64_t>> axes =
      step.store ? findRowAxes(step) : std::nullopt;
  if (!axes)
    return false;
  // The rows of a matmul's tile must share one of its factors.
  if (isMatmul(step) && !axes->empty() &&
      llvm::all_of(step.nest.getStepAccesses(), [&](unsigned index) {
        return step.nest.accesses[index].dependsOn(axes->back());
      }))
    return false;
  SmallVector<Use, 0> added = getUses(step, *axes);
  for (const Use &use : added)
    for (const Use &other : uses)
      if (use.buffer == other.buffer && (use.isWrite || other.isWrite) &&
          (!use.rows || use.rows != other.rows))
        return false;
  llvm::append_range(uses, added);
  steps.insert(isFirst ? steps.begin() : steps.end(), &step);
  rowAxes[&step] = std::move(*axes);
  return true;
}

bool RowGroup::conflictsWith(const Step &other) const {
  return llvm::any_of(steps,
                      [&](Step *step) { return step->conflictsWith(other); });
}

//===----------------------------------------------------------------------===//
// Merging
//===----------------------------------------------------------------------===//

llvm::MapVector<Value, int64_t> RowGroup::findPrivateBuffers() const {
  auto isOwn = [&](Operation *user) {
    return llvm::any_of(steps,
                        [&](Step *step) { return step->launch == user; });
  };
  llvm::MapVector<Value, int64_t> rowBytes;
  for (const Use &use : uses) {
    auto alloc = use.buffer.getDefiningOp<exec::AllocOp>();
    if (!use.isWrite || !alloc || !use.rows || !use.rows->offset.empty() ||
        !llvm::all_of(alloc->getUsers(), isOwn))
      continue;
    rowBytes[use.buffer] =
        (sizes.empty()
             ? alloc.getBytes().getValue()
             : getScratchPitch(use.rows->strides.back(), use.elementBytes) *
                   use.elementBytes)
            .getUpperBound();
  }
  return rowBytes;
}

/// `privateBytes` is what one row takes of scratch memory.
int64_t RowGroup::chooseBlockRows(const Target &target,
                                  int64_t privateBytes) const {
  constexpr int64_t kFewRows = 4, kMostRows = 16;
  if (sizes.empty())
    return 1;
  // A matmul needs enough rows for its tiles. Other steps gain a little from
  // more, unless those leave the cache, or leave few blocks for the threads.
  constexpr int64_t kEnoughBlocks = 64;
  bool hasMatmul =
      llvm::any_of(steps, [](Step *step) { return isMatmul(*step); });
  int64_t allRows = getProduct(sizes).getUpperBound();
  // A row is also read from somewhere, and written to somewhere.
  int64_t seedBytes = 4 * getProduct(seed.nest.sizes).getUpperBound() /
                      std::max<int64_t>(allRows, 1);
  auto suits = [&](int64_t rows) {
    return rows * privateBytes <= target.scratchBytes &&
           (hasMatmul ||
            (rows * (privateBytes + 2 * seedBytes) <= target.nearBytes &&
             rows * kEnoughBlocks <= allRows));
  };
  int64_t rows = kFewRows;
  while (rows < kMostRows && suits(2 * rows))
    rows *= 2;
  return rows;
}

void RowGroup::merge(const Target &target) {
  llvm::MapVector<Value, int64_t> rowBytes = findPrivateBuffers();
  int64_t total = 0;
  for (auto [buffer, bytes] : rowBytes)
    total += bytes;
  int64_t rows = chooseBlockRows(target, total);

  auto body = std::make_unique<Block>();
  ImplicitLocOpBuilder b(seed.launch.getLoc(), seed.launch.getContext());
  b.setInsertionPointToEnd(body.get());
  IRMapping inKernel;
  int64_t room = target.scratchBytes;
  for (auto [buffer, bytes] : rowBytes) {
    if (rows * bytes <= room) {
      inKernel.map(buffer,
                   exec::ScratchOp::create(b, buffer.getType(), rows * bytes));
      room -= rows * bytes;
    }
  }
  SmallVector<Value> buffers;
  for (Step *step : steps) {
    step->store.setRowAxes(rowAxes[step]);
    IRMapping mapping;
    for (auto [argument, buffer] : llvm::zip_equal(step->kernel.getArguments(),
                                                   step->launch.getBuffers())) {
      if (!inKernel.contains(buffer))
        inKernel.map(buffers.emplace_back(buffer),
                     body->addArgument(buffer.getType(), b.getLoc()));
      mapping.map(argument, inKernel.lookup(buffer));
    }
    for (Operation &op : step->kernel.front().without_terminator())
      b.clone(op, mapping);
  }
  func::ReturnOp::create(b);

  seed.kernel.front().erase();
  seed.kernel.setType(b.getFunctionType(body->getArgumentTypes(), {}));
  seed.kernel.push_back(body.release());
  seed.launch.getBuffersMutable().assign(buffers);
  seed.launch.setBlockRows(rows);
  if (steps.back() != &seed)
    seed.launch->moveAfter(steps.back()->launch);
  seed.store = {};
  seed.reducesRows = false;
  for (Step *step : steps) {
    if (step == &seed)
      continue;
    seed.reads.insert_range(step->reads);
    seed.writes.insert_range(step->writes);
    std::exchange(step->launch, {}).erase();
    step->kernel.erase();
  }
  for (auto [buffer, bytes] : rowBytes)
    if (buffer.use_empty())
      buffer.getDefiningOp()->erase();
}
