//===- MatmulPlan.cpp - See a loop nest as a matmul of bytes --------------===//

#include "MatmulPlan.h"

#include "../Contraction.h"
#include "../Tiles/Packing.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

int64_t qtensor::getAlignment(ArrayRef<Size> offset, ArrayRef<Size> strides,
                              ArrayRef<unsigned> excluded, int64_t limit) {
  for (Size term : offset)
    limit = std::gcd(limit, term.getFactor());
  for (auto [loop, stride] : llvm::enumerate(strides))
    if (!llvm::is_contained(excluded, loop))
      limit = std::gcd(limit, stride.getFactor());
  return limit;
}

/// Returns whether each input is unsigned, if `op` sums products of bytes.
static std::optional<std::array<bool, 2>> matchBytes(linalg::LinalgOp op) {
  Block &body = *op.getBlock();
  std::optional<std::array<Value, 2>> factors = matchIntegerProduct(body);
  if (!factors || op.getNumDpsInputs() != 2)
    return std::nullopt;
  std::array<bool, 2> isUnsigned{};
  for (auto [factor, element, flag] :
       llvm::zip(*factors, body.getArguments(), isUnsigned)) {
    Operation *extend = factor.getDefiningOp();
    if (!isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(extend) ||
        extend->getOperand(0) != element || !element.getType().isInteger(8))
      return std::nullopt;
    flag = isa<arith::ExtUIOp>(extend);
  }
  return isUnsigned;
}

/// Sorts the parallel loops into groups, rows and the one of columns.
static bool findParallelLoops(const LoopNest &nest, MatmulPlan &plan) {
  const Access &weights = nest.accesses[plan.weights];
  std::optional<unsigned> columns;
  for (unsigned loop : nest.getParallelLoops())
    if (weights.dependsOn(loop) && nest.sizes[loop].isStatic() &&
        !nest.accesses[plan.activation].dependsOn(loop))
      columns = loop;
  if (!columns)
    return false;
  plan.columnLoop = *columns;
  for (unsigned loop : nest.getParallelLoops())
    if (loop != columns)
      (weights.dependsOn(loop) ? plan.groupLoops : plan.rowLoops)
          .push_back(loop);
  return nest.getTripCount(plan.groupLoops).isStatic();
}

/// Makes the run as long as strides allow. It may skip the few bytes that pad
/// an axis, such as the fourth of three colours.
static bool findRun(const LoopNest &nest, MatmulPlan &plan) {
  const Access &activation = nest.accesses[plan.activation];
  const Access &weights = nest.accesses[plan.weights];
  plan.tapLoops = llvm::to_vector(nest.getReductionLoops());
  if (!llvm::all_of(plan.tapLoops,
                    [&](unsigned loop) { return nest.sizes[loop].isStatic(); }))
    return false;
  int64_t span = 1;
  while (!plan.tapLoops.empty()) {
    auto getStride = [&](unsigned loop) {
      Size stride = activation.strides[loop];
      return stride.isStatic() ? stride.getStatic() : INT64_MAX;
    };
    auto *next = std::ranges::min_element(plan.tapLoops, {}, getStride);
    int64_t gap = getStride(*next) - span;
    if (weights.constant ? gap < 0 || gap >= kNarrowestCopy
                         : gap != 0 || weights.strides[*next] != span)
      break;
    span += (nest.sizes[*next].getStatic() - 1) * getStride(*next);
    plan.runLoops.push_back(*next);
    plan.tapLoops.erase(next);
  }
  plan.unitBytes = getAlignment(activation.offset, activation.strides,
                                plan.runLoops, kWidestCopy);
  plan.unitsPerRun = llvm::divideCeilSigned(span, plan.unitBytes);
  plan.depth = nest.getTripCount(plan.tapLoops).getStatic() * plan.unitsPerRun *
               plan.unitBytes;
  // Weights that are computed have no zeros to ignore other bytes with.
  return plan.unitBytes >= kNarrowestCopy &&
         (weights.constant ||
          (plan.tapLoops.empty() && span % kWidestCopy == 0 &&
           getAlignment(weights.offset, weights.strides, plan.runLoops,
                        kWidestCopy) == kWidestCopy));
}

std::optional<MatmulPlan> MatmulPlan::match(const LoopNest &nest) {
  SmallVector<unsigned> inputs = nest.getStepAccesses();
  if (inputs.size() != 2 || nest.getReductionLoops().empty())
    return std::nullopt;
  std::optional<std::array<bool, 2>> isUnsigned =
      matchBytes(nest.value.findReduction()->op);
  auto isConstant = [&](unsigned side) {
    return static_cast<bool>(nest.accesses[inputs[side]].constant);
  };
  unsigned weights = isConstant(0) ? 0 : 1;
  if (!isUnsigned || isConstant(1 - weights))
    return std::nullopt;
  MatmulPlan plan{};
  plan.activation = inputs[1 - weights];
  plan.weights = inputs[weights];
  plan.hasUnsignedActivation = (*isUnsigned)[1 - weights];
  plan.hasUnsignedWeights = (*isUnsigned)[weights];
  if (!findParallelLoops(nest, plan) || !findRun(nest, plan))
    return std::nullopt;
  return plan;
}

ElementsAttr MatmulPlan::packWeights(const LoopNest &nest) const {
  const Access &access = nest.accesses[weights];
  SmallVector<unsigned> outerLoops = groupLoops;
  outerLoops.push_back(columnLoop);
  SmallVector<int64_t> outer = getOffsets(nest, access, outerLoops);
  SmallVector<int64_t> taps = getOffsets(nest, access, tapLoops);
  SmallVector<int64_t> sources = getOffsets(nest, access, runLoops);
  SmallVector<int64_t> places =
      getOffsets(nest, nest.accesses[activation], runLoops);

  TypedArray source = TypedArray::fromAttr(access.constant);
  int64_t base = access.offset.empty() ? 0 : access.offset.front().getStatic();
  int64_t pitch = llvm::divideCeilSigned(depth, kWidestCopy) * kWidestCopy;
  TypedArray packed({std::ssize(outer), pitch}, access.storageType);
  SmallVector<int64_t> row(pitch, TypedArray::kZero);
  for (auto [column, first] : llvm::enumerate(outer)) {
    for (auto [tap, offset] : llvm::enumerate(taps))
      for (auto [place, term] : llvm::zip_equal(places, sources))
        row[tap * unitsPerRun * unitBytes + place] =
            base + first + offset + term;
    packed.copyFrom(static_cast<int64_t>(column) * pitch, source, row);
  }
  return packed.toAttr();
}
