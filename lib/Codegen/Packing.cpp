//===- Packing.cpp - Lay constants out as tiles read them -----------------===//

#include "Packing.h"

#include "Contraction.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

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

static ElementsAttr getVectorAttr(ArrayRef<double> values, Type type) {
  return NDArray::alongAxis(1, 0, values).toAttr(type);
}

/// Moves one weight of each pair that could saturate out of `packed`. The
/// strides of `firsts` are left to the caller.
static std::optional<ExtraSteps>
splitPairs(NDArray &packed, const LoopNest &nest, const DotPlan &dot) {
  SmallVector<int64_t> tapSizes =
      llvm::map_to_vector(dot.tapLoops, [&](unsigned loop) {
        return nest.sizes[loop].getStatic();
      });
  SmallVector<int64_t> tapStrides = computeStrides(tapSizes);
  int64_t width = ShapedType::getNumElements(packed.getShape().take_back(2));
  std::vector<double> firsts, offsets, weights;
  int64_t numSteps = 0;
  auto addStep = [&](int64_t tap, int64_t rest) {
    for (auto [loop, index] :
         llvm::zip_equal(dot.tapLoops, delinearize(tap, tapStrides))) {
      if (dot.hasRunTimeStride(nest, loop))
        offsets.push_back(static_cast<double>(index));
      else
        rest += index * nest.accesses[dot.activation].strides[loop].getStatic();
    }
    offsets.push_back(static_cast<double>(rest));
    ++numSteps;
  };
  double *step = packed.getValues().data();
  forEachIndex(packed.getShape().drop_back(2), [&](ArrayRef<int64_t> at) {
    if (at[2] == 0 && at[3] == 0)
      firsts.push_back(static_cast<double>(numSteps));
    size_t extra = weights.size();
    for (int64_t second = 1; second < width; second += 2) {
      if (canSaturate(step[second - 1], step[second], dot.largestCode)) {
        weights.resize(extra + width);
        weights[extra + second] = std::exchange(step[second], 0);
      }
    }
    if (weights.size() != extra)
      addStep(at[2], at[3] * dot.getDepth());
    step += width;
  });
  if (offsets.empty())
    return std::nullopt;
  firsts.push_back(static_cast<double>(numSteps));
  Type i64 = IntegerType::get(dot.factorType.getContext(), 64);
  return ExtraSteps{{getVectorAttr(firsts, i64), {}, /*blockStride=*/1},
                    getVectorAttr(offsets, i64),
                    getVectorAttr(weights, dot.factorType)};
}

/// The layout is `[outer loops][block][inner loops][step][lane][depth]`. Only a
/// dot's weights have more than one step, or any depth.
Packing qtensor::packConstant(const LoopNest &nest, const Tiling &tiling,
                              unsigned index) {
  const Access &access = nest.accesses[index];
  const DotPlan *dot =
      tiling.dot && tiling.dot->weights == index ? &*tiling.dot : nullptr;
  bool hasLanes = tiling.laneLoop && access.dependsOn(*tiling.laneLoop);

  SmallVector<unsigned> outerLoops, innerLoops;
  for (unsigned loop : nest.getParallelLoops())
    if (loop != tiling.laneLoop && access.dependsOn(loop))
      outerLoops.push_back(loop);
  for (unsigned loop : nest.getReductionLoops())
    if (dot ? llvm::is_contained(dot->tapLoops, loop) : access.dependsOn(loop))
      innerLoops.push_back(loop);
  SmallVector<int64_t> outer = getOffsets(nest, access, outerLoops);
  SmallVector<int64_t> inner = getOffsets(nest, access, innerLoops);
  SmallVector<int64_t> run =
      getOffsets(nest, access, dot ? dot->runLoops : ArrayRef<unsigned>());

  int64_t blocks = hasLanes ? tiling.numBlocks.getStatic() : 1;
  int64_t lanes = hasLanes ? tiling.lanes : 1;
  int64_t laneCount = hasLanes ? nest.sizes[*tiling.laneLoop].getStatic() : 1;
  int64_t laneStride =
      hasLanes ? access.strides[*tiling.laneLoop].getStatic() : 0;
  int64_t depth = dot ? dot->getDepth() : 1;
  NDArray packed({std::ssize(outer), blocks, std::ssize(inner),
                  dot ? dot->numSteps : 1, dot ? tiling.paddedLanes : lanes,
                  depth});

  NDArray source = NDArray::fromAttr(access.constant);
  int64_t base = access.offset.empty() ? 0 : access.offset.front().getStatic();
  double *next = packed.getValues().data();
  forEachIndex(packed.getShape(), [&](ArrayRef<int64_t> at) {
    int64_t lane = std::min(at[1] * lanes, laneCount - lanes) + at[4];
    int64_t position = at[3] * depth + at[5];
    if (at[4] < lanes && position < std::ssize(run))
      *next = source.getValues()[base + outer[at[0]] + inner[at[2]] +
                                 run[position] + lane * laneStride];
    ++next;
  });

  std::optional<ExtraSteps> extraSteps;
  if (dot && dot->splitsPairs)
    extraSteps = splitPairs(packed, nest, *dot);

  PackedConstant result{packed.toAttr(access.storageType),
                        SmallVector<Size>(nest.sizes.size(), 0)};
  if (hasLanes)
    result.strides[*tiling.laneLoop] = 1;
  Size stride = ShapedType::getNumElements(packed.getShape().take_back(3));
  auto assignStrides = [&](ArrayRef<unsigned> loops) {
    for (unsigned loop : llvm::reverse(loops))
      result.strides[loop] = std::exchange(stride, stride * nest.sizes[loop]);
  };
  assignStrides(innerLoops);
  result.blockStride = hasLanes ? stride.getStatic() : 0;
  stride = stride * blocks;
  assignStrides(outerLoops);

  if (extraSteps) {
    extraSteps->firsts.strides.assign(nest.sizes.size(), 0);
    for (unsigned loop : outerLoops)
      extraSteps->firsts.strides[loop] =
          result.strides[loop].getStatic() / result.blockStride;
  }
  return {std::move(result), std::move(extraSteps)};
}
