//===- Arithmetic.cpp - add, mul and div ----------------------------------===//

#include "OpSupport.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Lets an elementwise op read through a broadcast that it would do anyway.
static OpFoldResult skipBroadcast(Operation *op) {
  SmallVector<Size> sizes = getTensorType(op->getResult(0)).getSizes();
  for (unsigned side : {0, 1}) {
    auto broadcast = op->getOperand(side).getDefiningOp<BroadcastOp>();
    if (broadcast &&
        getTensorType(op->getOperand(1 - side)).getSizes() == sizes) {
      op->setOperand(side, broadcast.getInput());
      return op->getResult(0);
    }
  }
  return {};
}

/// Drops an op whose constant operand is `Identity`, on either side unless the
/// op divides. That of a sum is -0, since adding +0 would change a -0.
template <typename OpTy, int Identity>
static LogicalResult dropIdentity(OpTy op, PatternRewriter &rewriter) {
  auto isIdentity = [](double x) {
    return x == Identity && std::signbit(x) == (Identity == 0);
  };
  for (unsigned side : llvm::seq(std::is_same_v<OpTy, DivOp> ? 1 : 2)) {
    std::optional<NDArray> other =
        getUnbroadcastElements(op->getOperand(1 - side));
    if (other && !getGrid(op->getOperand(1 - side)) &&
        llvm::all_of(other->getValues(), isIdentity))
      return replaceIfSameType(op, op->getOperand(side), rewriter);
  }
  return failure();
}

static bool isPositive(const NDArray *constant) {
  return constant && constant->getBounds().first > 0;
}

//===----------------------------------------------------------------------===//
// add
//===----------------------------------------------------------------------===//

Grid AddOp::inferGrid() {
  // Whatever their steps, a sum of whole numbers is one.
  Grid wholeNumbers = Grid::get(EpsAttr::getPerTensor(getContext(), 1), {});
  int64_t rank = getType().getRank();
  Grid lhs = getAlignedGrid(*this, 0), rhs = getAlignedGrid(*this, 1);
  if (lhs && rhs) {
    Interval range = lhs.range + rhs.range;
    if (stepsAgree(lhs.eps, rhs.eps, range))
      return Grid::get(lhs.eps, range, lhs.zeroPoint + rhs.zeroPoint);
    for (auto [coarse, fine] : {std::pair{lhs, rhs}, std::pair{rhs, lhs}})
      if (Grid refined = refineGrid(coarse, fine, rank))
        return Grid::get(fine.eps, refined.range + fine.range);
    lhs = refineGrid(lhs, wholeNumbers, rank);
    rhs = refineGrid(rhs, wholeNumbers, rank);
    return lhs && rhs ? Grid::get(lhs.eps, lhs.range + rhs.range)
                      : Grid::none();
  }
  Grid grid = lhs ? lhs : rhs;
  std::optional<NDArray> constant =
      grid ? getConstantElements(lhs ? getRhs() : getLhs()) : std::nullopt;
  if (!constant)
    return Grid::none();
  for (Grid candidate : {grid, refineGrid(grid, wholeNumbers, rank)})
    if (auto shift =
            candidate ? locateOnGrid(*constant, candidate.eps) : std::nullopt)
      return Grid::get(candidate.eps, candidate.range + *shift);
  return Grid::none();
}

NDArray AddOp::evaluateInDouble(OperandArrays arrays) {
  return *arrays[0] + *arrays[1];
}

OpFoldResult AddOp::fold(FoldAdaptor) { return skipBroadcast(*this); }

void AddOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                        MLIRContext *) {
  patterns.add(dropIdentity<AddOp, 0>);
}

//===----------------------------------------------------------------------===//
// mul
//===----------------------------------------------------------------------===//

Grid MulOp::inferGrid() {
  Grid lhs = getAlignedGrid(*this, 0), rhs = getAlignedGrid(*this, 1);
  if (static_cast<bool>(lhs) == static_cast<bool>(rhs))
    return multiplyGrids(lhs, rhs);
  std::optional<NDArray> constant =
      getConstantElements(lhs ? getRhs() : getLhs());
  return constant ? scaleGrid(lhs ? lhs : rhs, *constant) : Grid::none();
}

NDArray MulOp::evaluateInDouble(OperandArrays arrays) {
  return *arrays[0] * *arrays[1];
}

bool MulOp::isMonotonicIn(unsigned, const NDArray *constant) {
  return isPositive(constant);
}

OpFoldResult MulOp::fold(FoldAdaptor) { return skipBroadcast(*this); }

void MulOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                        MLIRContext *) {
  patterns.add(dropIdentity<MulOp, 1>);
}

//===----------------------------------------------------------------------===//
// div
//===----------------------------------------------------------------------===//

Grid DivOp::inferGrid() {
  std::optional<NDArray> divisor = getConstantElements(getRhs());
  if (!divisor || !divisor->isFinite())
    return Grid::none();
  return scaleGrid(getAlignedGrid(*this, 0),
                   divisor->map([](double c) { return 1 / c; }));
}

NDArray DivOp::evaluateInDouble(OperandArrays arrays) {
  return *arrays[0] / *arrays[1];
}

bool DivOp::isMonotonicIn(unsigned variable, const NDArray *constant) {
  return variable == 0 && isPositive(constant);
}

Homogeneity DivOp::getHomogeneity() { return {getLhsMutable()}; }

void DivOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                        MLIRContext *) {
  patterns.add(dropIdentity<DivOp, 1>);
}
