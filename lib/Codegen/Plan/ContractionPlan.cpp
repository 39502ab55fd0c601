//===- ContractionPlan.cpp - A loop nest as a matmul ----------------------===//

#include "ContractionPlan.h"

#include "IntegerProduct.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

using llvm::createStringError;

int64_t qtensor::getAlignment(ArrayRef<Size> offset, ArrayRef<Size> strides,
                              ArrayRef<unsigned> excluded, int64_t limit) {
  for (Size term : offset)
    limit = std::gcd(limit, term.getFactor());
  for (auto [loop, stride] : llvm::enumerate(strides))
    if (!llvm::is_contained(excluded, loop))
      limit = std::gcd(limit, stride.getFactor());
  return limit;
}

//===----------------------------------------------------------------------===//
// Sorting the loops
//===----------------------------------------------------------------------===//

/// Returns the inputs of the reduction that can be the weights, by position.
static SmallVector<unsigned, 2> findWeights(const LoopNest &nest) {
  SmallVector<unsigned> inputs = nest.getStepAccesses();
  SmallVector<unsigned, 2> sides;
  for (unsigned side : {1, 0})
    if (inputs.size() == 2 && !nest.accesses[inputs[1 - side]].constant)
      sides.push_back(side);
  return sides;
}

static bool isColumnLoop(const Access &activation, const Access &weights,
                         unsigned loop) {
  return weights.dependsOn(loop) && !activation.dependsOn(loop);
}

bool qtensor::needsPlan(const LoopNest &nest) {
  SmallVector<unsigned> inputs = nest.getStepAccesses();
  if (inputs.size() != 2 || llvm::is_contained(nest.sizes, Size(0)))
    return false;
  linalg::LinalgOp op = nest.value.findReduction()->op;
  if (!getElementTypeOrSelf(op->getResult(0)).isInteger() ||
      op.getBlock()->getOps<arith::MulIOp>().empty())
    return false;
  return llvm::any_of(findWeights(nest), [&](unsigned side) {
    return llvm::any_of(nest.getParallelLoops(), [&](unsigned loop) {
      return isColumnLoop(nest.accesses[inputs[1 - side]],
                          nest.accesses[inputs[side]], loop);
    });
  });
}

/// Sorts the parallel loops into groups, rows and the one of columns.
static llvm::Error sortParallelLoops(const LoopNest &nest,
                                     ContractionPlan &plan) {
  const Access &weights = nest.accesses[plan.weights];
  const MatrixInstruction &instruction = *plan.instruction;
  auto loops = llvm::reverse(nest.getParallelLoops());
  auto columns = llvm::find_if(loops, [&](unsigned loop) {
    return isColumnLoop(nest.accesses[plan.activation], weights, loop) &&
           (weights.constant || instruction.adjacentTerms == 0 ||
            (weights.strides[loop] ==
                 (plan.interleavesWeights ? 1 : instruction.adjacentTerms) &&
             nest.sizes[loop].getUpperBound() >= instruction.columns));
  });
  if (columns == loops.end())
    return createStringError(
        "both factors are computed, and neither has enough adjacent columns");
  plan.columnLoop = *columns;
  for (unsigned loop : nest.getParallelLoops())
    if (loop != plan.columnLoop)
      (weights.dependsOn(loop) ? plan.groupLoops : plan.rowLoops)
          .push_back(loop);
  return llvm::Error::success();
}

/// Integer sums are exact in any order, so the run is as long as strides allow.
/// It may skip the few bytes that align an axis, such as a fourth colour.
static void sortReductionLoops(const LoopNest &nest, ContractionPlan &plan) {
  const Access &activation = nest.accesses[plan.activation];
  const Access &weights = nest.accesses[plan.weights];
  plan.tapLoops = llvm::to_vector(nest.getReductionLoops());
  plan.span = 1;
  auto continuesRun = [&](unsigned loop) {
    Size stride = activation.strides[loop];
    if (!weights.constant)
      return stride == plan.span && weights.strides[loop] == plan.span;
    return stride.isStatic() && stride.getStatic() >= plan.span &&
           stride.getStatic() < plan.span + plan.instruction->leastAlignment;
  };
  while (true) {
    SmallVector<unsigned> next =
        llvm::filter_to_vector<12>(plan.tapLoops, continuesRun);
    if (next.empty())
      return;
    unsigned loop = *std::ranges::min_element(next, {}, [&](unsigned own) {
      return activation.strides[own].getStatic();
    });
    plan.span += (nest.sizes[loop].getStatic() - 1) *
                 activation.strides[loop].getStatic();
    plan.runLoops.insert(plan.runLoops.begin(), loop);
    llvm::erase(plan.tapLoops, loop);
  }
}

/// Returns the product that a nest which needs a plan sums up.
static llvm::Expected<IntegerProduct> matchProduct(const LoopNest &nest) {
  if (auto product = IntegerProduct::match(nest.value.findReduction()->op))
    return *product;
  return createStringError("it is no plain sum of products in 32 bits");
}

static bool hasRunTimeDepth(const LoopNest &nest) {
  return !nest.getTripCount(nest.getReductionLoops()).isStatic();
}

constexpr StringRef kRunTimeDepth =
    "it sums over a size that is chosen at run time";

/// Makes the one reduction loop the run, if its weights can be interleaved.
static void tryInterleaving(const LoopNest &nest, ContractionPlan &plan) {
  const Access &weights = nest.accesses[plan.weights];
  unsigned loop = nest.numParallelLoops;
  plan.interleavesWeights =
      !weights.constant && plan.instruction->adjacentTerms == 2 &&
      nest.getReductionLoops().size() == 1 && weights.strides[loop] != 1 &&
      nest.accesses[plan.activation].strides[loop] == 1;
  if (plan.interleavesWeights) {
    plan.runLoops = {loop};
    plan.span = nest.sizes[loop].getUpperBound();
  }
}

/// Makes one loop the run, whatever its strides: that along which activations
/// are adjacent, or else the longest. The others must have static sizes.
static llvm::Error chooseRunLoop(const LoopNest &nest, ContractionPlan &plan) {
  plan.tapLoops = llvm::to_vector(nest.getReductionLoops());
  if (plan.tapLoops.empty())
    return createStringError("it has only one term");
  unsigned loop =
      *std::ranges::max_element(plan.tapLoops, {}, [&](unsigned own) {
        return std::tuple(!nest.sizes[own].isStatic(),
                          nest.accesses[plan.activation].strides[own] == 1,
                          nest.sizes[own].getUpperBound());
      });
  plan.runLoops = {loop};
  plan.span = nest.sizes[loop].getUpperBound();
  llvm::erase(plan.tapLoops, loop);
  if (!nest.getTripCount(plan.tapLoops).isStatic())
    return createStringError(
        "it sums over several sizes that are chosen at run time");
  return llvm::Error::success();
}

/// Returns a plan without a tile, whose weights are input number `side`.
static llvm::Expected<ContractionPlan>
sortLoops(const LoopNest &nest, const IntegerProduct &product,
          const MatrixInstruction &instruction, unsigned side) {
  SmallVector<unsigned> inputs = nest.getStepAccesses();
  ContractionPlan plan{};
  plan.instruction = &instruction;
  plan.activation = inputs[1 - side];
  plan.weights = inputs[side];
  plan.hasUnsignedActivation = product.factors[1 - side].isUnsigned;
  plan.hasUnsignedWeights = product.factors[side].isUnsigned;
  tryInterleaving(nest, plan);
  if (instruction.splitsFactors && !nest.accesses[plan.weights].constant) {
    if (llvm::Error error = chooseRunLoop(nest, plan))
      return error;
  } else if (!plan.interleavesWeights) {
    if (hasRunTimeDepth(nest))
      return createStringError(kRunTimeDepth);
    sortReductionLoops(nest, plan);
  }
  if (llvm::Error error = sortParallelLoops(nest, plan))
    return error;
  const Access &activation = nest.accesses[plan.activation];
  plan.unit = instruction.bestAlignment == 1
                  ? instruction.depth
                  : getAlignment(activation.offset, activation.strides,
                                 plan.runLoops, instruction.bestAlignment);
  return plan;
}

//===----------------------------------------------------------------------===//
// Choosing
//===----------------------------------------------------------------------===//

/// Checks that the instruction can read both factors where they are.
static llvm::Error checkLayouts(const LoopNest &nest,
                                const ContractionPlan &plan) {
  const MatrixInstruction &instruction = *plan.instruction;
  const Access &weights = nest.accesses[plan.weights];
  if (plan.unit < instruction.leastAlignment)
    return createStringError("its activations are not aligned to " +
                             Twine(instruction.leastAlignment) + " bytes");
  if (weights.constant || instruction.splitsFactors)
    return llvm::Error::success();
  if (weights.storageType != weights.elementType)
    return createStringError(
        "a factor is stored as another contraction wants it");
  // Weights that are computed have no zeros to ignore other terms with.
  int64_t alignment = instruction.bestAlignment;
  if (instruction.adjacentTerms != 0) {
    if (plan.span != instruction.adjacentTerms && !plan.interleavesWeights)
      return createStringError("both factors are computed, and their terms do "
                               "not come in groups of " +
                               Twine(instruction.adjacentTerms));
  } else if (!plan.tapLoops.empty() || plan.span % alignment != 0 ||
             getAlignment(weights.offset, weights.strides, plan.runLoops,
                          alignment) != alignment) {
    return createStringError("both factors are computed, and their terms are "
                             "not one run of a multiple of " +
                             Twine(alignment) + " bytes");
  }
  return llvm::Error::success();
}

/// Whether the tile of `plan` reads past the end of a buffer that forbids it.
/// Whole units of activations are read, and whole vectors of weights.
static bool overreads(const LoopNest &nest, const ContractionPlan &plan) {
  if (plan.instruction->splitsFactors)
    return false;
  return ((plan.getRunLength() != plan.span || hasRunTimeDepth(nest)) &&
          !nest.accesses[plan.activation].mayOverread) ||
         (!nest.sizes[plan.columnLoop].isStatic() &&
          !nest.accesses[plan.weights].mayOverread);
}

/// Completes `plan`, and returns a guess at its cycles.
static llvm::Expected<double> complete(const LoopNest &nest,
                                       ContractionPlan &plan,
                                       const Target &target, bool isInBlock) {
  if (llvm::Error error = checkLayouts(nest, plan))
    return error;
  llvm::Expected<double> cycles = target.chooseTile(nest, plan, isInBlock);
  if (cycles && overreads(nest, plan))
    return createStringError("it would read past the end of an input");
  return cycles;
}

/// Says why no instruction takes the factors of `product`.
static std::string explainFactors(const LoopNest &nest,
                                  const IntegerProduct &product) {
  if (hasRunTimeDepth(nest))
    return kRunTimeDepth.str();
  auto describe = [](Factor factor) {
    return (factor.isUnsigned ? "ui" : "i") + std::to_string(factor.bits) +
           (factor.zeroPoint != 0 ? " less a zero point" : "");
  };
  bool hasConstant = llvm::any_of(nest.getStepAccesses(), [&](unsigned index) {
    return nest.accesses[index].constant;
  });
  return "no instruction multiplies " + describe(product.factors[0]) + " by " +
         describe(product.factors[1]) +
         (hasConstant ? "" : " where both factors are computed");
}

/// Whether `instruction` takes factors that are stored as these are.
static bool suitsStorage(const MatrixInstruction &instruction,
                         const Access &activation, const Access &weights) {
  return instruction.splitsFactors ||
         (activation.storageType.isInteger(instruction.factorBits) &&
          (weights.constant || instruction.takesComputedWeights));
}

llvm::Expected<ContractionPlan>
ContractionPlan::choose(const LoopNest &nest, const Target &target,
                        bool isInBlock, std::optional<Packing> packing) {
  llvm::Expected<IntegerProduct> product = matchProduct(nest);
  if (!product)
    return product.takeError();
  SmallVector<unsigned> inputs = nest.getStepAccesses();
  std::optional<ContractionPlan> best;
  double bestCycles = kLastResort;
  std::string reason;
  for (unsigned side : findWeights(nest)) {
    for (const MatrixInstruction &instruction : target.instructions) {
      if ((packing && packing->instruction != &instruction) ||
          !product->suits(instruction, side) ||
          !suitsStorage(instruction, nest.accesses[inputs[1 - side]],
                        nest.accesses[inputs[side]]))
        continue;
      llvm::Expected<ContractionPlan> plan =
          sortLoops(nest, *product, instruction, side);
      if (plan && packing)
        plan->packedColumns = packing->tileColumns;
      llvm::Expected<double> cycles =
          plan ? complete(nest, *plan, target, isInBlock) : plan.takeError();
      if (!cycles) {
        // The least demanding instruction has the most telling reason.
        std::string own = toString(cycles.takeError());
        if (reason.empty() || instruction.splitsFactors)
          reason = own;
      } else if (!best || *cycles < bestCycles) {
        best = std::move(*plan);
        bestCycles = *cycles;
      }
    }
    if (bestCycles < kLastResort)
      break;
  }
  if (best)
    return *best;
  return createStringError(reason.empty() ? explainFactors(nest, *product)
                                          : reason);
}

//===----------------------------------------------------------------------===//
// In the IR
//===----------------------------------------------------------------------===//

exec::PlanAttr ContractionPlan::toAttr(const LoopNest &nest) const {
  Builder b(exec::StoreOp(nest.store).getContext());
  NamedAttrList named;
  for (auto [name, value] : options)
    if (value != 0)
      named.append(name, b.getI64IntegerAttr(value));
  return b.getAttr<exec::PlanAttr>(
      instruction->name, weights == nest.getStepAccesses()[1] ? 1U : 0U,
      nest.getTripCount(groupLoops), nest.getTripCount(rowLoops),
      nest.sizes[columnLoop], nest.getTripCount(tapLoops).getStatic(), span,
      unit, tileRows, tileColumns,
      named.empty() ? nullptr : named.getDictionary(b.getContext()));
}

FailureOr<ContractionPlan> ContractionPlan::fromAttr(exec::PlanAttr attr,
                                                     const LoopNest &nest,
                                                     const Target &target) {
  auto refuse = [&](const Twine &reason) {
    return exec::StoreOp(nest.store).emitOpError("has a wrong plan: ")
           << reason;
  };
  const MatrixInstruction *instruction =
      target.findInstruction(attr.getInstruction());
  if (!instruction)
    return refuse(target.name + " has no instruction " + attr.getInstruction());
  if (!needsPlan(nest))
    return refuse("it stores no contraction of integers");
  llvm::Expected<IntegerProduct> product = matchProduct(nest);
  if (!product)
    return refuse(toString(product.takeError()));
  if (!product->suits(*instruction, attr.getWeights()))
    return refuse("its instruction does not compute what is stored");
  llvm::Expected<ContractionPlan> plan =
      sortLoops(nest, *product, *instruction, attr.getWeights());
  if (!plan)
    return refuse(toString(plan.takeError()));
  if (llvm::Error error = checkLayouts(nest, *plan))
    return refuse(toString(std::move(error)));
  plan->unit = attr.getUnit();
  plan->tileRows = attr.getTileRows();
  plan->tileColumns = attr.getTileColumns();
  if (DictionaryAttr options = attr.getOptions())
    for (NamedAttribute option : options)
      plan->options[option.getName()] =
          cast<IntegerAttr>(option.getValue()).getInt();
  if (plan->toAttr(nest) != attr)
    return refuse("its sizes are not those of the loops");
  if (overreads(nest, *plan) || !target.canFollow(nest, *plan))
    return refuse(target.name + " has no code for its unit, tile and options");
  return *plan;
}
