//===- ReshapeRule.cpp - The factors that two shapes share ----------------===//
//
// A reshape keeps the row-major order, so a size that divides the first axis of
// both shapes is one factor of both, and likewise for the last. From [6, 4] to
// [4, 6], those are 2 and 2, and the 3 by 2 between them is opaque.
//
//===----------------------------------------------------------------------===//

#include "qtensor/Dialect/QTensor/IR/DimRule.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// An axis, while factors are taken off its two ends.
struct Remainder {
  /// The product of the sizes in front of the axis.
  Size place;
  Size size;
  DimRule::Factors major = {};
  DimRule::Factors minor = {};
};

using Remainders = MutableArrayRef<Remainder>;
} // namespace

static SmallVector<Remainder> getRemainders(ArrayRef<Axis> axes) {
  SmallVector<Remainder> remainders;
  Size place;
  for (Axis axis : axes)
    remainders.push_back({std::exchange(place, place * axis.size), axis.size});
  return remainders;
}

/// Axes of size 1 at one place correspond if both shapes have as many there.
static void pairUnitAxes(DimRule &rule, Remainders from, Remainders to) {
  auto findUnits = [](Remainders axes, Size place) {
    auto isUnit = [&](const Remainder &axis) {
      return axis.size == 1 && axis.place == place;
    };
    return axes.drop_until(isUnit).take_while(isUnit);
  };
  for (Remainder &axis : from) {
    if (axis.size != 1 || !axis.major.empty())
      continue;
    Remainders sources = findUnits(from, axis.place),
               targets = findUnits(to, axis.place);
    if (sources.size() == targets.size())
      for (auto [source, target] : llvm::zip_equal(sources, targets))
        source.major = target.major = {rule.addFactor(1)};
  }
}

/// Takes common factors off one end of two runs of axes, until there are none.
template <typename Range>
static void takeCommonFactors(DimRule &rule, Range from, Range to,
                              DimRule::Factors Remainder::*end) {
  auto isLeft = [](const Remainder &axis) { return axis.size != 1; };
  while (llvm::any_of(from, isLeft)) {
    Remainder &source = *llvm::find_if(from, isLeft),
              &target = *llvm::find_if(to, isLeft);
    Size common = Size::gcd(source.size, target.size);
    if (common == 1)
      return;
    unsigned factor = rule.addFactor(common);
    for (Remainder *axis : {&source, &target}) {
      (axis->*end).push_back(factor);
      axis->size = *axis->size.divide(common);
    }
  }
}

/// Returns the factors of `axis`. What is left of its size is an opaque one.
static DimRule::Factors finishAxis(DimRule &rule, const Remainder &axis) {
  DimRule::Factors factors = axis.major;
  if (axis.size != 1)
    factors.push_back(rule.addFactor(axis.size, DimRule::Factor::Kind::Opaque));
  llvm::append_range(factors, llvm::reverse(axis.minor));
  return factors;
}

DimRule qtensor::getReshapeRule(ArrayRef<Axis> input, ArrayRef<Axis> result) {
  DimRule rule;
  SmallVector<Remainder> from = getRemainders(input),
                         to = getRemainders(result);
  pairUnitAxes(rule, from, to);

  // A run ends where both shapes have an axis with the same sizes in front.
  for (Remainders sources = from, targets = to; !sources.empty();) {
    size_t numSources = 1, numTargets = targets.size();
    for (; numSources < sources.size(); ++numSources) {
      numTargets = std::ranges::find(targets, sources[numSources].place,
                                     &Remainder::place) -
                   targets.begin();
      if (numTargets != targets.size())
        break;
    }
    Remainders left = sources.take_front(numSources),
               right = targets.take_front(numTargets);
    takeCommonFactors(rule, left, right, &Remainder::major);
    takeCommonFactors(rule, llvm::reverse(left), llvm::reverse(right),
                      &Remainder::minor);
    sources = sources.drop_front(numSources);
    targets = targets.drop_front(numTargets);
  }

  rule.operands.emplace_back();
  for (const Remainder &axis : from)
    rule.operands.front().push_back({finishAxis(rule, axis)});
  for (auto [axis, declared] : llvm::zip_equal(to, result))
    rule.addResultAxis(finishAxis(rule, axis), declared.name);
  return rule;
}
