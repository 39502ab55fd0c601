//===- Contraction.cpp - Recognize the work in linalg ops -----------------===//

#include "Contraction.h"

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

/// Matches the body `sum + extend(activation) * extend(weight)` on i32.
static IntegerType matchDotType(Block &body, Value activation, Value weight,
                                const Target &target) {
  Value sum = body.getTerminator()->getOperand(0);
  Value product = getOtherOperand(sum.getDefiningOp<arith::AddIOp>(),
                                  body.getArguments().back());
  if (!product || !sum.getType().isInteger(32) || !activation.hasOneUse() ||
      !weight.hasOneUse())
    return {};
  Operation *left = *activation.user_begin(), *right = *weight.user_begin();
  if (!isa<arith::ExtSIOp>(right) || left->getNumResults() != 1 ||
      getOtherOperand(product.getDefiningOp<arith::MulIOp>(),
                      right->getResult(0)) != left->getResult(0))
    return {};

  bool hasUnsignedBytes =
      isa<arith::ExtUIOp>(left) && activation.getType().isInteger(8);
  bool hasSignedWords =
      isa<arith::ExtSIOp>(left) && activation.getType().isInteger(16);
  if (!hasUnsignedBytes && !hasSignedWords)
    return {};
  bool useBytes =
      target.hasByteDot && hasUnsignedBytes && weight.getType().isInteger(8);
  return IntegerType::get(sum.getContext(), useBytes ? 8 : 16);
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

std::optional<Contraction>
Contraction::match(linalg::GenericOp op, function_ref<bool(Value)> isConstant,
                   const Target &target) {
  if (op.getNumReductionLoops() == 0 || op.getNumDpsInputs() != 2)
    return std::nullopt;
  unsigned weights = isConstant(op.getInputs()[1]) ? 1 : 0;
  unsigned activation = 1 - weights;
  if (!isConstant(op.getInputs()[weights]) ||
      isConstant(op.getInputs()[activation]))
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

  Contraction result{activation, weights, {}, {}, {}, {}};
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
    if (own && sizes[loop] > 1 && !keptAxes.contains(*own)) {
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
