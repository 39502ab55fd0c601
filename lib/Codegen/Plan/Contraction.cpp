//===- Contraction.cpp - Recognize the work in linalg ops -----------------===//

#include "Contraction.h"
#include "../Combiner.h"
#include "IntegerProduct.h"
#include "qtensor/Support/LinalgConventions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SmallSet.h"

using namespace mlir;
using namespace mlir::qtensor;

bool qtensor::readsEachElementOnce(linalg::GenericOp op, OpOperand *operand) {
  AffineMap map = op.getMatchingIndexingMap(operand);
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
    if (size != 1 && !map.isFunctionOfDim(loop))
      return false;
  return map.isProjectedPermutation(/*allowZeroInResults=*/true);
}

std::optional<SmallVector<int64_t>> qtensor::matchTranspose(Operation *op) {
  auto generic = dyn_cast_if_present<linalg::GenericOp>(op);
  if (!generic || !generic.isSingleInputOutput() ||
      generic.getBody()->getTerminator()->getOperand(0) !=
          generic.getBody()->getArgument(0) ||
      !isa<RankedTensorType>(generic.getInputs().front().getType()))
    return std::nullopt;
  SmallVector<AffineMap> maps = generic.getIndexingMapsArray();
  if (!llvm::all_of(maps, std::mem_fn(&AffineMap::isPermutation)))
    return std::nullopt;
  return llvm::map_to_vector(maps[1].getResults(),
                             [&](AffineExpr loop) -> int64_t {
                               return *maps[0].getResultPosition(loop);
                             });
}

bool qtensor::isSumOfBlock(OpOperand &use) {
  auto inner = use.get().getDefiningOp<linalg::GenericOp>();
  auto outer = dyn_cast<linalg::GenericOp>(use.getOwner());
  auto endsInOneReduction = [](linalg::GenericOp op) {
    return op && op.getNumResults() == 1 && op.getNumReductionLoops() == 1 &&
           op.getIndexingMapsArray().back() ==
               AffineMap::getMultiDimIdentityMap(op.getNumLoops(),
                                                 op.getContext())
                   .getMajorSubMap(op.getNumLoops() - 1);
  };
  if (use.getOperandNumber() != 0 || !endsInOneReduction(inner) ||
      !endsInOneReduction(outer) || outer.getNumLoops() < 2 ||
      inner.getNumDpsInputs() < 2 || !use.get().hasOneUse() ||
      inner->getBlock() != outer->getBlock() || findCombiner(outer) ||
      !outer.getMatchingIndexingMap(&use).isIdentity())
    return false;
  // The loops end in outputs, blocks and terms.
  SmallVector<AffineMap> maps = inner.getIndexingMapsArray();
  return matchPattern(inner.getInputs()[1], m_Constant()) &&
         maps[1].getNumResults() == 3 && maps[1].isMinorIdentity() &&
         maps[0].isProjectedPermutation() &&
         !maps[0].isFunctionOfDim(inner.getNumLoops() - 3);
}

int64_t qtensor::getLargestCode(Operation *op, int64_t ofType) {
  auto largest = op->getAttrOfType<IntegerAttr>(kLargestCodeAttrName);
  return largest ? std::min(largest.getInt(), ofType) : ofType;
}

/// Returns the first instruction that can multiply the factors of `op`, and
/// that `isFit` accepts, or null.
static const MatrixInstruction *
chooseInstruction(linalg::GenericOp op, unsigned weights, const Target &target,
                  function_ref<bool(const MatrixInstruction &)> isFit) {
  std::optional<IntegerProduct> product = IntegerProduct::match(op);
  for (const MatrixInstruction &instruction : target.instructions)
    if (product && product->suits(instruction, weights) && isFit(instruction))
      return &instruction;
  return nullptr;
}

/// Whether `index` is in step with `loop`, unlike `loop floordiv 4`.
static bool followsLoop(AffineExpr index, unsigned loop) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return index.isFunctionOfDim(loop);
  return binary.getKind() != AffineExprKind::FloorDiv &&
         (followsLoop(binary.getLHS(), loop) ||
          followsLoop(binary.getRHS(), loop));
}

std::optional<MatmulLoops> MatmulLoops::match(linalg::GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (op.getNumReductionLoops() == 0 || op.getNumDpsInputs() != 2 ||
      !llvm::all_of(
          maps, [](AffineMap map) { return map.isProjectedPermutation(); }) ||
      !llvm::all_of(op.getDpsInputOperands(), [&](OpOperand *input) {
        return op.payloadUsesValueFromOperand(input);
      }))
    return std::nullopt;
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  std::optional<MatmulLoops> best;
  std::array hasOwnLoop{false, false};
  for (unsigned axis : llvm::seq(maps.back().getNumResults())) {
    unsigned loop = maps.back().getDimPosition(axis);
    unsigned owner = maps[1].isFunctionOfDim(loop);
    if (sizes[loop] == 1 || maps[1 - owner].isFunctionOfDim(loop))
      continue;
    hasOwnLoop[owner] = true;
    if (sizes[loop] >= kMinColumns || (ShapedType::isDynamic(sizes[loop]) &&
                                       axis + 1 == maps.back().getNumResults()))
      best = {owner, loop};
  }
  // With a single row, no layout of the weights repays the copy.
  return hasOwnLoop[0] && hasOwnLoop[1] ? best : std::nullopt;
}

static std::optional<Contraction> matchComputedWeights(linalg::GenericOp op,
                                                       const Target &target) {
  std::optional<MatmulLoops> loops = MatmulLoops::match(op);
  if (!loops)
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  AffineExpr columns = getAffineDimExpr(loops->columns, op.getContext());
  Contraction result{1 - loops->weights, loops->weights};
  result.resultAxis = maps.back().getResultPosition(columns);
  result.weightsColumnAxis = result.weightsInnerAxis =
      maps[result.weights].getResultPosition(columns);

  // An instruction needs the last loop that is summed over innermost in both
  // factors, with as many terms as it has adjacent. With a run-time size, the
  // columns stay innermost, and are interleaved in registers.
  unsigned lastLoop = op.getNumLoops() - 1;
  AffineExpr summed = getAffineDimExpr(lastLoop, op.getContext());
  int64_t numTerms = op.getStaticLoopRanges().back();
  auto interleaves = [&](const MatrixInstruction &instruction) {
    return ShapedType::isDynamic(numTerms) && instruction.adjacentTerms == 2;
  };
  auto isFit = [&](const MatrixInstruction &instruction) {
    if (!instruction.takesComputedWeights || instruction.splitsFactors)
      return false;
    if (instruction.adjacentTerms != 0)
      return instruction.adjacentTerms == numTerms || interleaves(instruction);
    return ShapedType::isStatic(numTerms) &&
           numTerms % instruction.bestAlignment == 0;
  };
  if (!maps[0].isFunctionOfDim(lastLoop) ||
      !maps[1].isFunctionOfDim(lastLoop) ||
      maps.back().isFunctionOfDim(lastLoop))
    return result;
  result.instruction = chooseInstruction(op, result.weights, target, isFit);
  if (result.instruction) {
    result.activationAxis = maps[result.activation].getResultPosition(summed);
    if (!interleaves(*result.instruction))
      result.weightsInnerAxis = maps[result.weights].getResultPosition(summed);
  } else if (chooseInstruction(
                 op, result.weights, target,
                 std::mem_fn(&MatrixInstruction::splitsFactors))) {
    // It reads the weights as fast along their terms as along their columns.
    result.activationAxis = maps[result.activation].getResultPosition(summed);
    result.weightsColumnAxis = result.weightsInnerAxis = std::nullopt;
  }
  return result;
}

std::optional<Contraction>
Contraction::match(linalg::GenericOp op, const Target &target,
                   function_ref<bool(ElementsAttr)> isTable) {
  if (op->hasOneUse() && isSumOfBlock(*op->use_begin())) {
    AffineExpr terms = getAffineDimExpr(op.getNumLoops() - 1, op.getContext());
    return Contraction{
        .activation = 0,
        .weights = 1,
        .resultAxis = op.getNumLoops() - 3,
        .activationAxis =
            op.getIndexingMapsArray()[0].getResultPosition(terms)};
  }
  if (op.getNumReductionLoops() == 0 || op.getNumDpsInputs() != 2 ||
      isSumOfBlock(op->getOpOperand(0)))
    return std::nullopt;
  unsigned weights = matchPattern(op.getInputs()[1], m_Constant()) ? 1 : 0;
  unsigned activation = 1 - weights;
  ElementsAttr values;
  if (!matchPattern(op.getInputs()[weights], m_Constant(&values)))
    return matchComputedWeights(op, target);
  if (matchPattern(op.getInputs()[activation], m_Constant()))
    return std::nullopt;

  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  if (!maps.back().isProjectedPermutation())
    return std::nullopt;
  auto findActivationAxis = [&](unsigned loop) -> std::optional<int64_t> {
    for (auto [axis, index] : llvm::enumerate(maps[activation].getResults()))
      if (followsLoop(index, loop))
        return axis;
    return std::nullopt;
  };

  Contraction result{activation, weights};
  result.largestCode = getLargestCode(op);
  llvm::SmallSet<int64_t, 4> keptAxes;
  for (int64_t axis : llvm::seq(maps.back().getNumResults())) {
    unsigned loop = maps.back().getDimPosition(axis);
    std::optional<int64_t> own = findActivationAxis(loop);
    if (own)
      keptAxes.insert(*own);
    if (sizes[loop] > 1 && maps[weights].isFunctionOfDim(loop)) {
      result.resultAxis = axis;
      result.activationAxis = own;
    }
  }
  bool isDepthwise = result.activationAxis.has_value();
  if (isDepthwise)
    return result;

  bool needsAlignment = target.instructions.front().leastAlignment > 1;
  SmallVector<unsigned> reductionLoops;
  op.getReductionDims(reductionLoops);
  for (unsigned loop : reductionLoops) {
    std::optional<int64_t> own = findActivationAxis(loop);
    // Even a single channel is padded, if activations have to be aligned.
    bool isLong = sizes[loop] > 1 || (needsAlignment && !result.activationAxis);
    if (own && isLong && !keptAxes.contains(*own)) {
      result.activationAxis = own;
      result.weightsAxis = maps[weights].getResultPosition(
          getAffineDimExpr(loop, op.getContext()));
    }
  }
  // Weights that a gather reads too must all stay where it can find them.
  auto isFit = [&](const MatrixInstruction &instruction) {
    return !instruction.splitsFactors &&
           (!instruction.saturates || (!(isTable && isTable(values)) &&
                                       target.suitsWeights(result, values)));
  };
  if (result.resultAxis)
    result.instruction = chooseInstruction(op, weights, target, isFit);
  return result;
}
