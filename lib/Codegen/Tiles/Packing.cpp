//===- Packing.cpp - Lay constants out as tiles read them -----------------===//

#include "Packing.h"

#include "../Contraction.h"
#include "qtensor/Support/NDArray.h"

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

namespace {
/// The weights that have been taken out of one step of a group.
struct Remainder {
  size_t step;
  std::vector<double> weights;
};
} // namespace

/// Takes weights out of `group`, some steps of `width` weights each, until no
/// word of their sums can overflow. No word of a remainder can either.
static SmallVector<Remainder, 0>
takeOverflow(MutableArrayRef<double> group, size_t width, int64_t largestCode) {
  SmallVector<Remainder, 0> remainders;
  auto findRoom = [&](size_t position) {
    return llvm::find_if(remainders, [&](const Remainder &remainder) {
      return remainder.step == position / width &&
             !canSaturate(group[position],
                          remainder.weights[(position % width) ^ 1],
                          largestCode);
    });
  };
  for (size_t word = 0; word < width; word += 2) {
    SmallVector<size_t, 8> positions;
    for (size_t position = word; position < group.size(); position += width)
      positions.append({position, position + 1});
    auto findOverflow = [&] {
      SumRange range(largestCode);
      for (size_t position : positions)
        range.add(group[position]);
      return range.findOverflow();
    };
    while (int sign = findOverflow()) {
      // A remainder that exists already takes a weight for free.
      size_t worst = *std::ranges::max_element(positions, {}, [&](size_t at) {
        double excess = sign * group[at];
        return std::pair(excess > 0 && findRoom(at) != remainders.end(),
                         excess);
      });
      Remainder *room = findRoom(worst);
      if (room == remainders.end())
        room = &remainders.emplace_back(
            Remainder{worst / width, std::vector<double>(width)});
      room->weights[worst % width] = std::exchange(group[worst], 0);
    }
  }
  return remainders;
}

/// Moves the weights that could overflow a word out of `packed`. The strides of
/// `firsts` are left to the caller.
static std::optional<ExtraSteps>
takeExtraSteps(TypedArray &packed, const LoopNest &nest, const DotPlan &dot) {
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
  std::vector<double> group(width * dot.stepsPerWord);
  int64_t position = 0;
  forEachIndex(packed.getShape().drop_back(2), [&](ArrayRef<int64_t> at) {
    if (at[2] == 0 && at[3] == 0)
      firsts.push_back(static_cast<double>(numSteps));
    if (at[3] % dot.stepsPerWord != 0)
      return;
    packed.read(position, group);
    for (const Remainder &remainder :
         takeOverflow(group, width, dot.largestCode)) {
      llvm::append_range(weights, remainder.weights);
      addStep(at[2],
              (at[3] + static_cast<int64_t>(remainder.step)) * dot.getDepth());
    }
    packed.write(position, group);
    position += std::ssize(group);
  });
  if (offsets.empty())
    return std::nullopt;
  firsts.push_back(static_cast<double>(numSteps));
  Type i64 = IntegerType::get(dot.factorType.getContext(), 64);
  return ExtraSteps{{getVectorAttr(firsts, i64), {}, /*blockStride=*/1},
                    getVectorAttr(offsets, i64),
                    getVectorAttr(weights, dot.factorType)};
}

/// Returns 128 times the weights of each lane of each panel, wrapped as sums
/// are.
static ElementsAttr sumShortfall(const TypedArray &packed,
                                 MLIRContext *context) {
  ArrayRef<int64_t> shape = packed.getShape();
  NDArray sums({shape[0], shape[1], 1, 1, shape[4], 1});
  int64_t position = 0;
  forEachIndex(
      shape, [&](ArrayRef<int64_t> at) { sums.at(at) += packed[position++]; });
  return sums
      .map([](double sum) {
        return static_cast<int32_t>(static_cast<int64_t>(sum) * 128);
      })
      .toAttr(IntegerType::get(context, 32));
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
  TypedArray packed({std::ssize(outer), blocks, std::ssize(inner),
                     dot ? dot->numSteps : 1, dot ? tiling.paddedLanes : lanes,
                     depth},
                    access.storageType);

  TypedArray source = TypedArray::fromAttr(access.constant);
  ArrayRef<int64_t> shape = packed.getShape();
  SmallVector<int64_t> step(shape[4] * depth);
  int64_t next = 0;
  forEachIndex(shape.drop_back(2), [&](ArrayRef<int64_t> at) {
    int64_t first = access.getStaticOffset() + outer[at[0]] + inner[at[2]] +
                    std::min(at[1] * lanes, laneCount - lanes) * laneStride;
    ArrayRef<int64_t> terms = ArrayRef(run).take_front((at[3] + 1) * depth);
    terms = terms.drop_front(std::min<size_t>(at[3] * depth, terms.size()));
    llvm::fill(step, TypedArray::kZero);
    for (int64_t lane : llvm::seq(lanes))
      for (auto [position, term] : llvm::enumerate(terms))
        step[lane * depth + position] = first + lane * laneStride + term;
    packed.copyFrom(next, source, step);
    next += std::ssize(step);
  });

  std::optional<ExtraSteps> extraSteps;
  if (dot && dot->stepsPerWord != 0)
    extraSteps = takeExtraSteps(packed, nest, *dot);

  PackedConstant result{packed.toAttr(),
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

  // Gives the strides of a constant that has `count` elements for each panel.
  auto forPanels = [&](ElementsAttr value, int64_t count) {
    PackedConstant own{value, SmallVector<Size>(nest.sizes.size(), 0), count};
    for (unsigned loop : outerLoops)
      own.strides[loop] =
          result.strides[loop].getStatic() / result.blockStride * count;
    return own;
  };
  if (extraSteps)
    extraSteps->firsts = forPanels(extraSteps->firsts.value, 1);
  std::optional<PackedConstant> shortfall;
  if (dot && dot->isSigned && result.blockStride != 0) {
    shortfall = forPanels(sumShortfall(packed, access.storageType.getContext()),
                          tiling.paddedLanes);
    shortfall->strides[*tiling.laneLoop] = 1;
  }
  return {std::move(result), std::move(extraSteps), std::move(shortfall)};
}
