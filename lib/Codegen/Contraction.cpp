//===- Contraction.cpp - Recognize the work in linalg ops -----------------===//

#include "Contraction.h"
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

/// Returns the operand of the binary op `op` that is not `known`, or null.
static Value getOtherOperand(Operation *op, Value known) {
  if (!op || !llvm::is_contained(op->getOperands(), known))
    return {};
  return op->getOperand(op->getOperand(0) == known ? 1 : 0);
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

std::optional<std::array<Value, 2>> qtensor::matchIntegerProduct(Block &body) {
  Value sum = body.getTerminator()->getOperand(0);
  Value term = getOtherOperand(sum.getDefiningOp<arith::AddIOp>(),
                               body.getArguments().back());
  auto product = term ? term.getDefiningOp<arith::MulIOp>() : nullptr;
  if (!product || !sum.getType().isInteger(32))
    return std::nullopt;
  return std::array<Value, 2>{product.getLhs(), product.getRhs()};
}

/// Matches the body `sum + extend(activation) * extend(weight)` on i32.
static IntegerType matchDotType(Block &body, Value activation, Value weight,
                                const Target &target) {
  std::optional<std::array<Value, 2>> factors = matchIntegerProduct(body);
  if (!factors || !activation.hasOneUse() || !weight.hasOneUse())
    return {};
  Operation *left = *activation.user_begin(), *right = *weight.user_begin();
  if (!isa<arith::ExtSIOp, arith::ExtUIOp>(left) ||
      !isa<arith::ExtSIOp, arith::ExtUIOp>(right) ||
      !std::ranges::is_permutation(
          *factors,
          std::array<Value, 2>{left->getResult(0), right->getResult(0)}))
    return {};

  // Tensor cores take bytes of either sign, and nothing wider.
  if (target.isCUDA())
    return weight.getType().isInteger(8) && activation.getType().isInteger(8)
               ? cast<IntegerType>(weight.getType())
               : nullptr;
  if (!isa<arith::ExtSIOp>(right))
    return {};
  bool hasUnsignedBytes =
      isa<arith::ExtUIOp>(left) && activation.getType().isInteger(8);
  bool hasSignedWords =
      isa<arith::ExtSIOp>(left) && activation.getType().isInteger(16);
  if (!hasUnsignedBytes && !hasSignedWords)
    return {};
  bool useBytes =
      target.hasByteDot && hasUnsignedBytes && weight.getType().isInteger(8);
  return IntegerType::get(weight.getContext(), useBytes ? 8 : 16);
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

  // A dot needs the last loop that is summed over innermost in both factors. On
  // a CPU that must be the pairs which `qtensor-pair-factors` makes.
  unsigned lastLoop = op.getNumLoops() - 1;
  AffineExpr summed = getAffineDimExpr(lastLoop, op.getContext());
  Block &body = *op.getBody();
  bool hasPairs = op.getStaticLoopRanges().back() == 2 &&
                  body.getArgument(0).getType().isInteger(16) &&
                  body.getArgument(1).getType().isInteger(16);
  if ((hasPairs || target.isCUDA()) && maps[0].isFunctionOfDim(lastLoop) &&
      maps[1].isFunctionOfDim(lastLoop) &&
      !maps.back().isFunctionOfDim(lastLoop))
    result.dotType = matchDotType(body, body.getArgument(result.activation),
                                  body.getArgument(result.weights), target);
  if (result.dotType) {
    result.activationAxis = maps[result.activation].getResultPosition(summed);
    result.weightsInnerAxis = maps[result.weights].getResultPosition(summed);
  }
  return result;
}

std::optional<Contraction>
Contraction::match(linalg::GenericOp op, function_ref<bool(Value)> isConstant,
                   const Target &target) {
  if (op.getNumReductionLoops() == 0 || op.getNumDpsInputs() != 2)
    return std::nullopt;
  unsigned weights = isConstant(op.getInputs()[1]) ? 1 : 0;
  unsigned activation = 1 - weights;
  if (!isConstant(op.getInputs()[weights]))
    return matchComputedWeights(op, target);
  if (isConstant(op.getInputs()[activation]))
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
  if (auto largest = op->getAttrOfType<IntegerAttr>(kLargestCodeAttrName))
    result.largestCode = largest.getInt();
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

  SmallVector<unsigned> reductionLoops;
  op.getReductionDims(reductionLoops);
  for (unsigned loop : reductionLoops) {
    std::optional<int64_t> own = findActivationAxis(loop);
    // A GPU pads even a single channel, to align its copies.
    bool isLong =
        sizes[loop] > 1 || (target.isCUDA() && !result.activationAxis);
    if (own && isLong && !keptAxes.contains(*own)) {
      result.activationAxis = own;
      result.weightsAxis = maps[weights].getResultPosition(
          getAffineDimExpr(loop, op.getContext()));
    }
  }
  if (result.resultAxis)
    result.dotType =
        matchDotType(*op.getBody(), op.getBody()->getArgument(activation),
                     op.getBody()->getArgument(weights), target);
  return result;
}
