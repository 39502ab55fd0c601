//===- PairDots.cpp - Exact sums on AVX2's dot of bytes -------------------===//

#include "PairDots.h"

#include "../../CPU/DotKernel.h"
#include "../../Plan/IntegerProduct.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

/// The terms of one lane in one step, which fill two words.
constexpr int64_t kStepTerms = 4;

/// Whether bytes from 0 to `largest`, times these two weights, can add up to
/// more than an i16 holds.
static bool canSaturate(double first, double second, int64_t largest) {
  SumRange range(largest);
  range.add(first);
  range.add(second);
  return range.findOverflow() != 0;
}

//===----------------------------------------------------------------------===//
// Costs
//===----------------------------------------------------------------------===//

/// Each such pair needs an extra step for its whole tile, so about 1 in 100 is
/// too many.
bool x86::saturatesOften(const Contraction &contraction, ElementsAttr weights) {
  std::optional<int64_t> axis = contraction.weightsAxis;
  constexpr int64_t kRarity = 100;
  TypedArray values = TypedArray::fromAttr(weights);
  int64_t stride =
      axis ? ShapedType::getNumElements(values.getShape().drop_front(*axis + 1))
           : 1;
  int64_t count = 0;
  std::vector<double> partners;
  values.forEachChunk(
      values.size(), [&](int64_t first, ArrayRef<double> chunk) {
        int64_t start = std::min(first + stride, values.size());
        partners.resize(std::min(std::ssize(chunk), values.size() - start));
        values.read(start, partners);
        for (auto [weight, partner] : llvm::zip(chunk, partners))
          count += canSaturate(weight, partner, contraction.largestCode);
      });
  return count * kRarity > values.size();
}

/// Returns the share of words that could overflow, if each adds up `numSteps`.
/// `runs` are the weights of some runs.
static double estimateOverflow(ArrayRef<std::vector<double>> runs,
                               int64_t largestCode, int64_t numSteps) {
  double words = 0, overflows = 0;
  for (ArrayRef<double> rest : runs) {
    while (!rest.empty()) {
      ArrayRef<double> group = rest.take_front(numSteps * kStepTerms);
      rest = rest.drop_front(group.size());
      SmallVector<SumRange, 2> halves(2, SumRange(largestCode));
      for (auto [position, weight] : llvm::enumerate(group))
        halves[position / 2 % 2].add(weight);
      words += 2;
      for (const SumRange &half : halves)
        overflows += half.findOverflow() != 0;
    }
  }
  return overflows / words;
}

double x86::chooseStepsPerWord(const LoopNest &nest, ContractionPlan &plan) {
  constexpr int64_t kSampledLanes = 32, kWordsPerTile = 32;
  constexpr double kProductCycles = 0.7, kWideningCycles = 0.35,
                   kExtraStepCycles = 1.5;
  const Access &weights = nest.accesses[plan.weights];
  TypedArray values = TypedArray::fromAttr(weights.constant);
  SmallVector<int64_t> run = getOffsets(nest, weights, plan.runLoops);
  SmallVector<int64_t> lanes = getOffsets(nest, weights, plan.columnLoop);
  std::vector<std::vector<double>> runs;
  for (size_t lane = 0; lane < lanes.size();
       lane += llvm::divideCeil(lanes.size(), kSampledLanes)) {
    for (int64_t tap : getOffsets(nest, weights, plan.tapLoops)) {
      int64_t first = weights.getStaticOffset() + lanes[lane] + tap;
      llvm::transform(run, std::back_inserter(runs.emplace_back()),
                      [&](int64_t offset) { return values[first + offset]; });
    }
  }

  int64_t largestCode = getLargestCode(nest.value.findReduction()->op);
  double bestCycles = HUGE_VAL;
  for (int64_t count = 1; count <= kMostStepsPerWord; ++count) {
    auto steps = static_cast<double>(count);
    double share = estimateOverflow(runs, largestCode, count) / steps;
    double extraSteps = steps * (1 - std::pow(1 - share, kWordsPerTile));
    double cycles = static_cast<double>(
                        llvm::divideCeilSigned(plan.span, count * kStepTerms)) *
                    (steps * kProductCycles + kWideningCycles +
                     extraSteps * kExtraStepCycles);
    if (cycles < bestCycles) {
      bestCycles = cycles;
      plan.unit = count * kStepTerms;
    }
  }
  return bestCycles * kStepTerms / static_cast<double>(plan.getRunLength());
}

//===----------------------------------------------------------------------===//
// Extra steps
//===----------------------------------------------------------------------===//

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

namespace {
class PairDotKernel final : public DotKernel {
public:
  using DotKernel::DotKernel;

protected:
  Operand passWeights(PackedConstant &packed) override;
  RowVectors emitSums(TileMemory &memory, const RowVectors &sums) override;
  RowVectors emitUnit(TileMemory &memory, const Unit &unit,
                      const RowVectors &sums) override {
    return emitSteps(memory, unit, plan.unit / kStepTerms, sums);
  }

private:
  /// Whether a tap loop's stride is chosen at run time, as an image's width is.
  bool hasRunTimeStride(unsigned loop) const {
    return !site.nest.accesses[plan.activation].strides[loop].isStatic();
  }
  void locateStep(int64_t tap, int64_t place, std::vector<double> &offsets);
  RowVectors emitSteps(TileMemory &memory, const Unit &unit, int64_t count,
                       const RowVectors &sums);

  /// A panel has a few extra steps, in any places.
  struct ExtraSteps {
    /// The number of each panel's first. The next entry is its end.
    Operand firsts;
    /// For each, where its activations are: the index of each tap loop that has
    /// a run-time stride, and then the rest of the way from a row's first.
    Value offsets;
    Value weights;
  };
  std::optional<ExtraSteps> extra;
};
} // namespace

/// Appends the entry of `ExtraSteps::offsets` for a place in the run of a tap.
void PairDotKernel::locateStep(int64_t tap, int64_t place,
                               std::vector<double> &offsets) {
  const LoopNest &nest = site.nest;
  SmallVector<int64_t> sizes =
      llvm::map_to_vector(plan.tapLoops, [&](unsigned loop) {
        return nest.sizes[loop].getStatic();
      });
  for (auto [loop, index] : llvm::zip_equal(
           plan.tapLoops, delinearize(tap, computeStrides(sizes)))) {
    if (hasRunTimeStride(loop))
      offsets.push_back(static_cast<double>(index));
    else
      place += index * nest.accesses[plan.activation].strides[loop].getStatic();
  }
  offsets.push_back(static_cast<double>(place));
}

Operand PairDotKernel::passWeights(PackedConstant &packed) {
  int64_t largestCode = getLargestCode(site.nest.value.findReduction()->op);
  int64_t width = tiling.paddedLanes * kStepTerms;
  std::vector<double> firsts, offsets, weights;
  std::vector<double> group(tiling.paddedLanes * plan.unit);
  int64_t numSteps = 0;
  for (int64_t position = 0; position < packed.values.size();
       position += std::ssize(group)) {
    int64_t term = position % packed.getPanelSize() / tiling.paddedLanes;
    if (term == 0)
      firsts.push_back(static_cast<double>(numSteps));
    packed.values.read(position, group);
    for (const Remainder &remainder : takeOverflow(group, width, largestCode)) {
      llvm::append_range(weights, remainder.weights);
      locateStep(term / plan.getRunLength(),
                 term % plan.getRunLength() +
                     static_cast<int64_t>(remainder.step) * kStepTerms,
                 offsets);
      ++numSteps;
    }
    packed.values.write(position, group);
  }
  if (numSteps == 0)
    return DotKernel::passWeights(packed);

  auto toArray = [](ArrayRef<double> values, Type type) {
    return NDArray::alongAxis(1, 0, values).narrow(type);
  };
  PackedConstant table =
      packed.forPanels(site.nest, toArray(firsts, b.getI64Type()));
  firsts.push_back(static_cast<double>(numSteps));
  table.values = toArray(firsts, b.getI64Type());
  KernelRewriter &kernel = site.kernel;
  Operand main = kernel.pass(packed);
  extra = {kernel.pass(table),
           kernel.pass(toArray(offsets, b.getI64Type()).toAttr()),
           kernel.pass(toArray(weights, b.getI8Type()).toAttr())};
  return main;
}

//===----------------------------------------------------------------------===//
// Code
//===----------------------------------------------------------------------===//

/// Emits `count` steps that follow one another in both factors.
RowVectors PairDotKernel::emitSteps(TileMemory &memory, const Unit &unit,
                                    int64_t count, const RowVectors &sums) {
  auto type = VectorType::get({tiling.paddedLanes * 2}, b.getI16Type());
  RowVectors next;
  for (auto [row, sum] : llvm::enumerate(sums)) {
    Value words;
    for (int64_t step : llvm::seq(count)) {
      Value rhs = loadWeights(unit, step);
      Value pairs = exec::PairDotOp::create(
          b, type, loadActivations(memory, unit, row, step), rhs);
      words = words ? arith::AddIOp::create(b, words, pairs) : pairs;
    }
    Value ones = createScalarOrSplatConstant(b, b.getLoc(), type, 1);
    next.push_back(exec::DotOp::create(b, words, ones, sum));
  }
  return next;
}

RowVectors PairDotKernel::emitSums(TileMemory &memory, const RowVectors &sums) {
  RowVectors next = DotKernel::emitSums(memory, sums);
  if (!extra)
    return next;
  auto loadIndex = [&](Value table, Value position) -> Value {
    return arith::IndexCastOp::create(
        b, b.getIndexType(), memref::LoadOp::create(b, table, position));
  };
  Value begin =
      loadIndex(extra->firsts.memory, memory.getAddress(extra->firsts, 0));
  Value end = loadIndex(extra->firsts.memory,
                        memory.getAddress(extra->firsts, 0, {{}, 1}));
  SmallVector<Size> strides;
  for (unsigned loop : plan.tapLoops)
    if (hasRunTimeStride(loop))
      strides.push_back(site.nest.accesses[plan.activation].strides[loop]);
  strides.push_back(1);
  return b.loop(begin, end, next, [&](Value step, ValueRange carried) {
    Value offset = b.size(0), first = b.mul(step, b.size(std::ssize(strides)));
    for (int64_t column : llvm::seq(std::ssize(strides))) {
      Value index = loadIndex(extra->offsets, b.add(first, b.size(column)));
      offset = b.add(offset, b.mul(index, b.size(strides[column])));
    }
    Value address = b.mul(step, b.size(tiling.paddedLanes * kStepTerms));
    return emitSteps(memory, {extra->weights, address, offset}, /*count=*/1,
                     carried);
  });
}

void x86::emitPairDots(const NestSite &site, const ContractionPlan &plan) {
  PairDotKernel(site, plan).emit();
}
