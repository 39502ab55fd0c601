//===- ControlFlow.cpp - Follow TorchScript's branches and loops ----------===//

#include "Reader.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace jit = torch::jit;
using c10::IValue;
using jit::Stack;

/// Loops are unrolled, so this bounds the time that a runaway one can take.
constexpr int64_t kMaxExecutedNodes = 2'000'000;

/// A loop that may break on a tensor is unrolled up to this many rounds, so
/// that its counter stays a number that can index.
constexpr int64_t kMaxUnrolledRounds = 64;

IValue Reader::getUnset() {
  static const IValue unset =
      toIValue(Opaque{"a variable that may not be set"});
  return unset;
}

Stack Reader::runPerhaps(jit::Block *block, const Stack &arguments) {
  jit::Node *owner = frames.back().node;
  auto outer = std::exchange(ownObjects, DenseMap<const void *, IValue>());
  Stack results = run(block, arguments);
  ownObjects = std::move(outer);
  frames.back().node = owner;
  return results;
}

/// Like `toArgument`, but lets a write to the variable reach a constant tensor
/// that it holds.
Argument Reader::toVariable(const IValue &value) {
  if (getMemory(value) && !moduleState.contains(getMemory(value)) &&
      value.toTensor().scalar_type() == at::kFloat)
    constants.makeVariable(
        value.toTensor(), !ownObjects || ownObjects->contains(getMemory(value)),
        getLocation());
  return toArgument(value);
}

Stack Reader::join(const IValue &condition, const Stack &ifTrue,
                   const Stack &ifFalse) {
  Stack results;
  for (auto [first, second] : llvm::zip_equal(ifTrue, ifFalse)) {
    bool isSame = first.is(second) || (first.isDouble() && first == second);
    if (isSame || second.is(getUnset()))
      results.push_back(first);
    else if (first.is(getUnset()))
      results.push_back(second);
    else
      results.push_back(
          toIValue(importer.join(toArgument(condition), toVariable(first),
                                 toVariable(second), getLocation())));
  }
  return results;
}

Stack Reader::runIf(jit::Node *node, const IValue &condition) {
  if (isPoison(condition)) {
    // The import has failed already, but either branch may hold more to report.
    for (jit::Block *block : node->blocks())
      run(block, {});
    return getPoison(node->outputs().size());
  }
  if (!isImported(condition))
    return run(node->blocks()[condition.toBool() ? 0 : 1], {});

  std::array<Stack, 2> sides;
  for (auto [index, side] : llvm::enumerate(sides)) {
    importer.enterBranch(toArgument(condition), index == 0, getLocation());
    side = runPerhaps(node->blocks()[index], {});
    importer.leaveBranch();
  }
  return join(condition, sides[0], sides[1]);
}

/// Saving turns a `for` with a `break` into a `while`, whose body ends on
/// `i + 1 < count and goes_on`. This finds that count.
int64_t Reader::getMostRounds(jit::Node *node, int64_t iteration,
                              int64_t tripCount) const {
  jit::Node *both = node->blocks().front()->outputs().front()->node();
  if (tripCount != INT64_MAX || iteration == 0 ||
      both->kind() != c10::aten::__and__ ||
      both->input(0)->node()->kind() != c10::aten::lt)
    return tripCount;
  auto getValue = [&](size_t index) {
    return frames.back().values.lookup(both->input(0)->node()->input(index));
  };
  return getValue(0).isInt() && getValue(1).isInt() ? getValue(1).toInt()
                                                    : tripCount;
}

/// The inputs are the trip count, the condition and the carried values. The
/// body has the iteration in place of the first two, and gives the condition.
Stack Reader::runLoop(jit::Node *node, Stack inputs) {
  jit::Block *body = node->blocks().front();
  IValue tripCount = inputs.front();
  Stack state(inputs.begin() + 1, inputs.end());
  // After a break that depends on a tensor, each round is a branch. `state` is
  // as if all of those were taken, and `settled` as it really is.
  IValue isReached;
  Stack settled;
  for (int64_t iteration = 0;; ++iteration) {
    frames.back().node = node;
    IValue condition = state.front();
    if (isPoison(tripCount) || isPoison(condition)) {
      run(body, getPoison(state.size()));
      return getPoison(node->outputs().size());
    }
    if (isImported(tripCount))
      return fail(node,
                  "this loop runs over a number that is chosen at run time; "
                  "write it as a while loop on a tensor's values");
    bool isOpen = isImported(condition);
    if (iteration >= tripCount.toInt() || (!isOpen && !condition.toBool()))
      return isReached.isNone() ? Stack(state.begin() + 1, state.end())
                                : settled;
    if (isOpen && isReached.isNone() &&
        getMostRounds(node, iteration, tripCount.toInt()) > kMaxUnrolledRounds)
      return runWhile(node, condition, {state.begin() + 1, state.end()});
    if (++numExecutedNodes > kMaxExecutedNodes)
      return fail(node, "unrolling this loop takes more than " +
                            Twine(kMaxExecutedNodes) + " steps");

    Stack arguments = state;
    arguments.front() = iteration;
    if (isOpen && isReached.isNone()) {
      isReached = condition;
      settled.assign(state.begin() + 1, state.end());
    } else if (isOpen) {
      isReached = toIValue(
          importer.convert({"aten::logical_and",
                            {toArgument(isReached), toArgument(condition)},
                            getLocation()}));
    }
    if (isReached.isNone()) {
      state = run(body, arguments);
      continue;
    }
    importer.enterBranch(toArgument(isReached), /*side=*/true, getLocation());
    state = runPerhaps(body, arguments);
    importer.leaveBranch();
    settled = join(isReached, {state.begin() + 1, state.end()}, settled);
  }
}

Stack Reader::runWhile(jit::Node *node, const IValue &condition,
                       const Stack &carried) {
  auto toArguments = [&](ArrayRef<IValue> values) {
    std::vector<Argument> arguments;
    for (const IValue &value : values)
      arguments.push_back(toVariable(value));
    return arguments;
  };
  // Saving has given any counter a carried value of its own.
  if (node->blocks().front()->inputs().front()->hasUses() ||
      frames.back().values.lookup(node->input(0)).toInt() != INT64_MAX)
    return fail(
        node, "a for loop that breaks on a tensor's values may have at most " +
                  Twine(kMaxUnrolledRounds) +
                  " rounds; write it as a while loop");
  Stack arguments{0};
  llvm::append_range(
      arguments,
      llvm::map_range(importer.enterLoop(toArgument(condition),
                                         toArguments(carried), getLocation()),
                      aten::toIValue));
  Stack next = runPerhaps(node->blocks().front(), arguments);
  Stack results;
  llvm::append_range(
      results, llvm::map_range(
                   importer.leaveLoop(toArgument(next.front()),
                                      toArguments(ArrayRef(next).drop_front()),
                                      getLocation()),
                   aten::toIValue));
  return results;
}
