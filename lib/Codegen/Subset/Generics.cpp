//===- Generics.cpp - The linalg.generic ops of the subset ----------------===//

#include "Rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::subset;

using linalg::GenericOp;

//===----------------------------------------------------------------------===//
// Loops and indexing maps
//===----------------------------------------------------------------------===//

static bool isReductionLoop(GenericOp op, unsigned loop) {
  return op.getIteratorTypesArray()[loop] == utils::IteratorType::reduction;
}

static LogicalResult checkResult(GenericOp op) {
  if (op.getNumResults() != 1)
    return refuse(op) << "must give one tensor, but gives "
                      << op.getNumResults();
  OpOperand *result = op.getDpsInitOperand(0);
  AffineMap map = op.getMatchingIndexingMap(result);
  if (!map.isProjectedPermutation() ||
      llvm::any_of(llvm::seq(op.getNumLoops()), [&](unsigned loop) {
        return map.isFunctionOfDim(loop) == isReductionLoop(op, loop);
      }))
    return refuse(op) << "must index its result by each parallel loop once, "
                         "and by nothing else";
  if (op.getNumReductionLoops() != 0 && !op.payloadUsesValueFromOperand(result))
    return refuse(op) << "has a reduction loop, and so must read its result";
  return success();
}

/// Returns the size of each loop, which all axes that it indexes must have.
static FailureOr<SmallVector<Size>> getLoopSizes(GenericOp op,
                                                 const SymbolicShapes &shapes) {
  SmallVector<Size> sizes;
  for (auto [loop, declared] : llvm::enumerate(op.getStaticLoopRanges())) {
    std::optional<Size> size;
    bool isKnown =
        !ShapedType::isDynamic(declared) || !isReductionLoop(op, loop);
    for (OpOperand &use : op->getOpOperands()) {
      for (auto [axis, index] :
           llvm::enumerate(op.getMatchingIndexingMap(&use).getResults())) {
        if (index != getAffineDimExpr(loop, op.getContext()))
          continue;
        Size own = shapes.getSizes(use.get())[axis];
        size = size.value_or(own);
        if (failed(checkSameSize(op, *size, own)))
          return failure();
        isKnown |= op.payloadUsesValueFromOperand(&use);
      }
    }
    if (!isKnown)
      return LogicalResult(refuse(op)
                           << "reduces over a dynamic size, which must be that "
                              "of an input whose elements it reads");
    sizes.push_back(*size);
  }
  return sizes;
}

namespace {
/// Checks that the indices of a generic can become strides.
class IndexChecker {
public:
  IndexChecker(GenericOp op, ArrayRef<Size> loopSizes)
      : op(op), loopSizes(loopSizes) {}

  LogicalResult check(OpOperand &use, ArrayRef<Size> sizes);

private:
  /// Takes in `factor * term`, as one part of the index.
  LogicalResult addTerm(AffineExpr term, double factor);
  LogicalResult addQuotient(unsigned loop, int64_t divisor, double factor);
  void addSweep(unsigned loop, int64_t last, double factor);

  GenericOp op;
  ArrayRef<Size> loopSizes;
  DenseMap<unsigned, int64_t> divisors;
  /// The loops that walk backwards along the current operand.
  SetVector<unsigned> backwards;
  /// The range of the current index, for the largest inputs.
  double lowest = 0, highest = 0;
};
} // namespace

void IndexChecker::addSweep(unsigned loop, int64_t last, double factor) {
  (factor < 0 ? lowest : highest) += factor * static_cast<double>(last);
  if (factor < 0)
    backwards.insert(loop);
}

/// A kernel splits the loop in two, as the groups of a convolution need.
LogicalResult IndexChecker::addQuotient(unsigned loop, int64_t divisor,
                                        double factor) {
  if (isReductionLoop(op, loop))
    return refuse(op) << "cannot divide the index of a reduction loop";
  if (divisor < 1 || !loopSizes[loop].divide(divisor))
    return refuse(op) << "divides the index of a loop by " << divisor
                      << ", which does not divide its size, "
                      << loopSizes[loop];
  if (divisors.try_emplace(loop, divisor).first->second != divisor)
    return refuse(op) << "divides the index of a loop by both "
                      << divisors[loop] << " and " << divisor;
  addSweep(loop, loopSizes[loop].getUpperBound() / divisor - 1, factor);
  return success();
}

LogicalResult IndexChecker::addTerm(AffineExpr term, double factor) {
  if (auto constant = dyn_cast<AffineConstantExpr>(term)) {
    lowest += factor * static_cast<double>(constant.getValue());
    highest += factor * static_cast<double>(constant.getValue());
    return success();
  }
  if (auto dim = dyn_cast<AffineDimExpr>(term)) {
    unsigned loop = dim.getPosition();
    addSweep(loop, loopSizes[loop].getUpperBound() - 1, factor);
    return success();
  }
  // A generic's maps have no symbols.
  auto binary = cast<AffineBinaryOpExpr>(term);
  if (term.getKind() == AffineExprKind::Add)
    return success(succeeded(addTerm(binary.getLHS(), factor)) &&
                   succeeded(addTerm(binary.getRHS(), factor)));
  auto dim = dyn_cast<AffineDimExpr>(binary.getLHS());
  auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (constant && term.getKind() == AffineExprKind::Mul)
    return addTerm(binary.getLHS(),
                   factor * static_cast<double>(constant.getValue()));
  if (constant && dim && term.getKind() == AffineExprKind::FloorDiv)
    return addQuotient(dim.getPosition(), constant.getValue(), factor);
  return refuse(op) << "has the index " << llvm::to_string(term)
                    << ", which is not linear in its loops";
}

LogicalResult IndexChecker::check(OpOperand &use, ArrayRef<Size> sizes) {
  ArrayRef<AffineExpr> indices = op.getMatchingIndexingMap(&use).getResults();
  backwards.clear();
  for (auto [axis, index, size] : llvm::enumerate(indices, sizes)) {
    lowest = highest = 0;
    if (failed(addTerm(index, 1)))
      return failure();
    if (lowest < 0 || highest >= static_cast<double>(size.getUpperBound()))
      return refuse(op) << "reaches outside of axis " << axis << " of operand "
                        << use.getOperandNumber();
  }
  // Its stride would be a difference of sizes, which `Size` cannot hold.
  for (unsigned loop : backwards)
    if (llvm::count_if(indices, [&](AffineExpr index) {
          return index.isFunctionOfDim(loop);
        }) > 1)
      return refuse(op) << "cannot walk backwards along a diagonal of operand "
                        << use.getOperandNumber();
  return success();
}

//===----------------------------------------------------------------------===//
// The body
//===----------------------------------------------------------------------===//

static LogicalResult checkGather(tensor::ExtractOp gather) {
  // Any other index is a loop's, a constant, or a size.
  auto isComputed = [](Value index) {
    return index.getDefiningOp<arith::IndexCastOp>() != nullptr;
  };
  if (llvm::count_if(gather.getIndices(), isComputed) > 1)
    return refuse(gather) << "may compute one of its indices at most";
  for (Value index : gather.getIndices())
    if (!isa<arith::ConstantOp, arith::IndexCastOp, linalg::IndexOp>(
            index.getDefiningOp()))
      return refuse(gather) << "cannot take a size as an index";
  return success();
}

static LogicalResult checkIndexCast(arith::IndexCastOp cast) {
  Value from = cast.getIn();
  Type integer = cast.getType().isIndex() ? from.getType() : cast.getType();
  if (!isElementType(integer))
    return refuse(cast) << "must convert from or to i8, i16, i32 or i64";
  if (isa_and_present<arith::ConstantOp, arith::IndexCastOp>(
          from.getDefiningOp()) &&
      from.getType().isIndex())
    return refuse(cast) << "may make an integer only of a linalg.index or of a "
                           "dynamic size";
  return success();
}

/// A tile has vectors of integers and floats, but none of indices. It folds
/// those into addresses, and does so outside of its reduction loops.
static LogicalResult checkBodyOp(Operation *op, bool isInReduction) {
  if (isa<arith::ConstantOp, linalg::IndexOp, linalg::YieldOp>(op))
    return success();
  if (isa<tensor::ExtractOp, arith::IndexCastOp>(op) && isInReduction)
    return refuse(op) << "cannot be in a reduction; compute its values in a "
                         "linalg.generic of their own";
  if (auto gather = dyn_cast<tensor::ExtractOp>(op))
    return checkGather(gather);
  if (auto cast = dyn_cast<arith::IndexCastOp>(op))
    return checkIndexCast(cast);
  if (failed(checkScalarOp(op)))
    return failure();
  if (op->getResult(0).getType().isIndex() ||
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<IndexType>))
    return refuse(op) << "cannot compute on indices in a linalg.generic; "
                         "convert them with arith.index_cast";
  return success();
}

LogicalResult subset::checkGeneric(GenericOp op, const SymbolicShapes &shapes) {
  if (failed(checkResult(op)))
    return failure();
  for (Value input : op.getInputs())
    if (input.getType().isIndex())
      return refuse(op) << "cannot take an index as an operand; use it in the "
                           "body";
  FailureOr<SmallVector<Size>> loopSizes = getLoopSizes(op, shapes);
  if (failed(loopSizes))
    return failure();
  IndexChecker indices(op, *loopSizes);
  for (OpOperand &use : op->getOpOperands())
    if (isa<RankedTensorType>(use.get().getType()) &&
        failed(indices.check(use, shapes.getSizes(use.get()))))
      return failure();
  bool isReduction = op.getNumReductionLoops() != 0;
  for (Operation &inner : *op.getBody()) {
    if (isa<arith::ConstantOp>(inner) &&
        isa<ShapedType>(inner.getResult(0).getType()))
      return refuse(&inner) << "must be a scalar, or be outside of the body";
    if (failed(checkBodyOp(&inner, isReduction)))
      return failure();
  }
  return success();
}
