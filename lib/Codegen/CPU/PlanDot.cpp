//===- PlanDot.cpp - Put a reduction on the dot instruction ---------------===//

#include "PlanDot.h"

#include "../Contraction.h"
#include "../Tiles/Packing.h"

using namespace mlir;
using namespace mlir::qtensor;

static std::optional<DotPlan> planSteps(const LoopNest &nest,
                                        const Target &target) {
  const Expression *reduction = nest.value.findReduction();
  SmallVector<unsigned> inputs = nest.getStepAccesses();
  if (inputs.size() != 2)
    return std::nullopt;
  auto generic =
      dyn_cast<linalg::GenericOp>(static_cast<Operation *>(reduction->op));
  auto isConstant = [&](Value input) {
    unsigned position = input == generic.getInputs()[1] ? 1 : 0;
    return static_cast<bool>(nest.accesses[inputs[position]].constant);
  };
  std::optional<Contraction> contraction =
      generic ? Contraction::match(generic, isConstant, target) : std::nullopt;
  if (!contraction || !contraction->dotType)
    return std::nullopt;

  // Words serve wherever bytes do, and the layout has chosen between them.
  const Access &activation = nest.accesses[inputs[contraction->activation]];
  auto factorType = cast<IntegerType>(activation.storageType);
  DotPlan dot{inputs[contraction->activation],
              inputs[contraction->weights],
              factorType,
              /*runLoops=*/{},
              llvm::to_vector(nest.getReductionLoops()),
              /*numSteps=*/0,
              contraction->largestCode};
  if ((factorType != contraction->dotType && !factorType.isInteger(16)) ||
      !nest.getTripCount(dot.tapLoops).isStatic())
    return std::nullopt;

  // Weights that are computed have been packed for one pair at a time.
  if (const Access &weights = nest.accesses[dot.weights]; !weights.constant) {
    unsigned pair = dot.tapLoops.pop_back_val();
    dot.runLoops = {pair};
    dot.numSteps = 1;
    bool isPacked = nest.sizes[pair] == dot.getDepth() &&
                    activation.strides[pair] == 1 && weights.strides[pair] == 1;
    return isPacked ? std::optional(dot) : std::nullopt;
  }

  // Integer sums are exact in any order, so the run is as long as strides
  // allow.
  while (true) {
    auto *next = llvm::find_if(dot.tapLoops, [&](unsigned loop) {
      return activation.strides[loop] == nest.getTripCount(dot.runLoops);
    });
    if (next == dot.tapLoops.end())
      break;
    dot.runLoops.insert(dot.runLoops.begin(), *next);
    dot.tapLoops.erase(next);
  }
  dot.numSteps = llvm::divideCeilSigned(
      nest.getTripCount(dot.runLoops).getStatic(), dot.getDepth());
  return dot;
}

/// A dot's lanes differ in their weights, and share their activations.
static std::optional<unsigned>
findDotLaneLoop(const LoopNest &nest, const DotPlan &dot, int64_t vectorLanes) {
  const Access &weights = nest.accesses[dot.weights];
  for (unsigned loop : llvm::reverse(nest.getParallelLoops()))
    if (weights.dependsOn(loop) &&
        !nest.accesses[dot.activation].dependsOn(loop) &&
        (weights.constant || (weights.strides[loop] == dot.getDepth() &&
                              nest.sizes[loop].getUpperBound() >= vectorLanes)))
      return loop;
  return std::nullopt;
}

/// Returns the share of words that could overflow, if each adds up `numSteps`.
/// `runs` are the weights of some runs.
static double estimateOverflow(ArrayRef<std::vector<double>> runs,
                               const DotPlan &dot, int64_t numSteps) {
  double words = 0, overflows = 0;
  for (ArrayRef<double> rest : runs) {
    while (!rest.empty()) {
      ArrayRef<double> group = rest.take_front(numSteps * dot.getDepth());
      rest = rest.drop_front(group.size());
      SmallVector<SumRange, 2> halves(2, SumRange(dot.largestCode));
      for (auto [position, weight] : llvm::enumerate(group))
        halves[position / 2 % 2].add(weight);
      words += 2;
      for (const SumRange &half : halves)
        overflows += half.findOverflow() != 0;
    }
  }
  return overflows / words;
}

/// AVX2 multiplies bytes into words, and takes a second multiplication to widen
/// those. Steps can share that, as far as their weights are small.
static void chooseStepsPerWord(const LoopNest &nest, DotPlan &dot,
                               unsigned laneLoop) {
  constexpr int64_t kSampledLanes = 32, kMostSteps = 4, kWordsPerTile = 32;
  constexpr double kProductCycles = 0.7, kWideningCycles = 0.35,
                   kExtraStepCycles = 1.5;
  const Access &weights = nest.accesses[dot.weights];
  TypedArray values = TypedArray::fromAttr(weights.constant);
  SmallVector<int64_t> run = getOffsets(nest, weights, dot.runLoops);
  SmallVector<int64_t> lanes = getOffsets(nest, weights, laneLoop);
  std::vector<std::vector<double>> runs;
  for (size_t lane = 0; lane < lanes.size();
       lane += llvm::divideCeil(lanes.size(), kSampledLanes)) {
    for (int64_t tap : getOffsets(nest, weights, dot.tapLoops)) {
      int64_t first = weights.getStaticOffset() + lanes[lane] + tap;
      llvm::transform(run, std::back_inserter(runs.emplace_back()),
                      [&](int64_t offset) { return values[first + offset]; });
    }
  }

  double bestCycles = HUGE_VAL;
  for (int64_t count = 1; count <= kMostSteps; ++count) {
    auto steps = static_cast<double>(count);
    double extraSteps =
        steps * (1 - std::pow(1 - estimateOverflow(runs, dot, count) / steps,
                              kWordsPerTile));
    double cycles =
        static_cast<double>(llvm::divideCeilSigned(dot.numSteps, count)) *
        (steps * kProductCycles + kWideningCycles +
         extraSteps * kExtraStepCycles);
    if (cycles < bestCycles) {
      bestCycles = cycles;
      dot.stepsPerWord = count;
    }
  }
  dot.numSteps =
      llvm::divideCeilSigned(dot.numSteps, dot.stepsPerWord) * dot.stepsPerWord;
  dot.stepCycles = bestCycles / static_cast<double>(dot.numSteps);
}

void qtensor::planDot(const LoopNest &nest, const Target &target,
                      Tiling &tiling) {
  std::optional<DotPlan> dot = planSteps(nest, target);
  std::optional<unsigned> laneLoop =
      dot ? findDotLaneLoop(nest, *dot, target.vectorBytes / 4) : std::nullopt;
  if (!laneLoop)
    return;
  if (!dot->factorType.isInteger(8))
    dot->stepCycles = kWordStepCycles;
  else if (target.byteDotIsSigned)
    dot->isSigned = true;
  else if (target.byteDotSaturates && dot->numSteps != 0)
    chooseStepsPerWord(nest, *dot, *laneLoop);
  tiling.dot = dot;
  tiling.laneLoop = laneLoop;
}
