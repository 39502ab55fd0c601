//===- Packing.cpp - Lay constants out as tiles read them -----------------===//

#include "Packing.h"

#include "qtensor/Support/NDArray.h"

using namespace mlir;
using namespace mlir::qtensor;

SmallVector<int64_t> qtensor::getOffsets(const LoopNest &nest,
                                         const Access &access,
                                         ArrayRef<unsigned> loops) {
  SmallVector<int64_t> offsets{0};
  for (unsigned loop : loops) {
    SmallVector<int64_t> finer;
    for (int64_t offset : offsets)
      for (int64_t index : llvm::seq(nest.sizes[loop].getStatic()))
        finer.push_back(offset + index * access.strides[loop].getStatic());
    offsets = std::move(finer);
  }
  return offsets;
}

SmallVector<std::optional<int64_t>>
qtensor::getTerms(const LoopNest &nest, const ContractionPlan &plan) {
  const Access &weights = nest.accesses[plan.weights];
  SmallVector<int64_t> offsets = getOffsets(nest, weights, plan.runLoops);
  SmallVector<int64_t> places =
      getOffsets(nest, nest.accesses[plan.activation], plan.runLoops);
  SmallVector<std::optional<int64_t>> terms;
  for (int64_t tap : getOffsets(nest, weights, plan.tapLoops)) {
    size_t first = terms.size();
    terms.append(plan.getRunLength(), std::nullopt);
    for (auto [place, offset] : llvm::zip_equal(places, offsets))
      terms[first + place] = tap + offset;
  }
  return terms;
}

/// Gives `loops` row-major strides, of which the last is `stride`.
static void assignStrides(PackedConstant &packed, const LoopNest &nest,
                          ArrayRef<unsigned> loops, Size stride) {
  for (unsigned loop : llvm::reverse(loops))
    packed.strides[loop] = std::exchange(stride, stride * nest.sizes[loop]);
}

PackedConstant qtensor::packTerms(const LoopNest &nest, const Access &access,
                                  Blocking blocking,
                                  ArrayRef<std::optional<int64_t>> terms,
                                  int64_t adjacent) {
  if (blocking.loop && !access.dependsOn(*blocking.loop))
    blocking = {};
  SmallVector<unsigned> groupLoops;
  for (unsigned loop : nest.getParallelLoops())
    if (loop != blocking.loop && access.dependsOn(loop))
      groupLoops.push_back(loop);
  SmallVector<int64_t> groups = getOffsets(nest, access, groupLoops);
  SmallVector<int64_t> lanes{0};
  if (blocking.loop)
    lanes = getOffsets(nest, access, *blocking.loop);
  int64_t blocks = llvm::divideCeilSigned(std::ssize(lanes),
                                          std::max<int64_t>(blocking.lanes, 1));
  PackedConstant packed{
      TypedArray({std::ssize(groups), blocks,
                  llvm::divideCeilSigned(std::ssize(terms), adjacent),
                  blocking.paddedLanes, adjacent},
                 access.storageType),
      SmallVector<Size>(nest.sizes.size(), 0)};

  TypedArray source = TypedArray::fromAttr(access.constant);
  SmallVector<int64_t> step(blocking.paddedLanes * adjacent);
  int64_t next = 0;
  forEachIndex(
      packed.values.getShape().drop_back(2), [&](ArrayRef<int64_t> at) {
        int64_t first = access.getStaticOffset() + groups[at[0]];
        int64_t firstLane = std::min(at[1] * blocking.lanes,
                                     std::ssize(lanes) - blocking.lanes);
        ArrayRef<std::optional<int64_t>> own =
            terms.drop_front(at[2] * adjacent).take_front(adjacent);
        llvm::fill(step, TypedArray::kZero);
        for (int64_t lane : llvm::seq(blocking.lanes))
          for (auto [position, term] : llvm::enumerate(own))
            if (term)
              step[lane * adjacent + position] =
                  first + lanes[firstLane + lane] + *term;
        packed.values.copyFrom(next, source, step);
        next += std::ssize(step);
      });

  if (blocking.loop) {
    packed.strides[*blocking.loop] = 1;
    packed.blockStride = packed.getPanelSize();
  }
  assignStrides(packed, nest, groupLoops, blocks * packed.getPanelSize());
  return packed;
}

PackedConstant qtensor::packWeights(const LoopNest &nest,
                                    const ContractionPlan &plan,
                                    Blocking blocking) {
  const MatrixInstruction &instruction = *plan.instruction;
  int64_t adjacent = instruction.adjacentTerms;
  if (adjacent == 0)
    adjacent = static_cast<int64_t>(
        llvm::alignTo(plan.getDepth(nest), instruction.bestAlignment));
  PackedConstant packed = packTerms(nest, nest.accesses[plan.weights], blocking,
                                    getTerms(nest, plan), adjacent);
  assignStrides(packed, nest, plan.tapLoops,
                plan.getRunLength() * blocking.paddedLanes);
  return packed;
}

PackedConstant qtensor::packConstant(const LoopNest &nest, const Access &access,
                                     Blocking blocking) {
  SmallVector<unsigned> loops;
  for (unsigned loop : nest.getReductionLoops())
    if (access.dependsOn(loop))
      loops.push_back(loop);
  SmallVector<std::optional<int64_t>> terms;
  llvm::append_range(terms, getOffsets(nest, access, loops));
  PackedConstant packed =
      packTerms(nest, access, blocking, terms, /*adjacent=*/1);
  assignStrides(packed, nest, loops, packed.values.getShape()[3]);
  return packed;
}

PackedConstant PackedConstant::forPanels(const LoopNest &nest,
                                         TypedArray table) const {
  int64_t count = table.size() / (values.size() / getPanelSize());
  PackedConstant result{std::move(table), SmallVector<Size>(strides.size(), 0),
                        count};
  for (unsigned loop : nest.getParallelLoops())
    result.strides[loop] = strides[loop].getStatic() / getPanelSize() * count;
  return result;
}
