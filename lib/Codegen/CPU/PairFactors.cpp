//===- PairFactors.cpp - Pack computed factors for a dot ------------------===//

#include "../Plan/Contraction.h"
#include "../Plan/IntegerProduct.h"
#include "qtensor/Codegen/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_PAIRFACTORSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static bool fitsInWord(Factor factor) {
  int64_t least = factor.isUnsigned ? 0 : INT8_MIN;
  if (factor.bits == 8)
    return least <= factor.zeroPoint && factor.zeroPoint <= least + UINT8_MAX;
  return factor.bits == 16 && !factor.isUnsigned && factor.zeroPoint == 0;
}

static Value slice(ImplicitLocOpBuilder &b, Value tensor, int64_t axis,
                   int64_t start, int64_t length) {
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), tensor);
  SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0)),
      strides(sizes.size(), b.getIndexAttr(1));
  offsets[axis] = b.getIndexAttr(start);
  sizes[axis] = b.getIndexAttr(length);
  return b.createOrFold<tensor::ExtractSliceOp>(tensor, offsets, sizes,
                                                strides);
}

/// Returns what `op` computes if `loop` only takes the value `index`.
static Value emitOneTerm(ImplicitLocOpBuilder &b, linalg::GenericOp op,
                         unsigned loop, int64_t index) {
  AffineExpr summed = b.getAffineDimExpr(loop);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<Value> inputs;
  for (auto [input, map] : llvm::zip(op.getInputs(), maps))
    inputs.push_back(slice(b, input, *map.getResultPosition(summed), index, 1));
  llvm::SmallBitVector dropped(op.getNumLoops());
  dropped.set(loop);
  for (AffineMap &map : maps)
    map = compressDims(map, dropped);
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  iterators.erase(iterators.begin() + loop);
  auto term = linalg::GenericOp::create(b, op.getResultTypes(), inputs,
                                        op.getOutputs(), maps, iterators);
  IRMapping mapping;
  op.getRegion().cloneInto(&term.getRegion(), mapping);
  return term.getResult(0);
}

/// Cuts `axis` of `tensor` into pairs, and drops an odd element at its end.
static Value splitIntoPairs(ImplicitLocOpBuilder &b, Value tensor,
                            int64_t axis) {
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), tensor);
  int64_t pairs = type.getDimSize(axis) / 2;
  tensor = slice(b, tensor, axis, 0, 2 * pairs);
  sizes[axis] = b.getIndexAttr(2);
  sizes.insert(sizes.begin() + axis, b.getIndexAttr(pairs));
  SmallVector<ReassociationIndices> groups;
  for (int64_t own : llvm::seq(type.getRank()))
    groups.push_back({own > axis ? own + 1 : own});
  groups[axis].push_back(axis + 1);
  return tensor::ExpandShapeOp::create(
      b, type.clone(decomposeMixedValues(sizes).first), tensor, groups, sizes);
}

/// Returns the factors that `tensor` holds as i16, with its axes in `order`.
static Value emitWords(ImplicitLocOpBuilder &b, Value tensor,
                       ArrayRef<int64_t> order, Factor factor) {
  Type word = b.getI16Type();
  Value empty = tensor::EmptyOp::create(
      b, applyPermutation(tensor::getMixedSizes(b, b.getLoc(), tensor), order),
      word);
  AffineMap permuted = AffineMap::getPermutationMap(order, b.getContext());
  auto body = [&](OpBuilder &inner, Location loc, ValueRange elements) {
    Value value =
        convertScalarToDtype(inner, loc, elements[0], word, factor.isUnsigned);
    if (factor.zeroPoint != 0)
      value = arith::SubIOp::create(
          inner, loc, value,
          arith::ConstantOp::create(
              inner, loc, inner.getIntegerAttr(word, factor.zeroPoint)));
    linalg::YieldOp::create(inner, loc, value);
  };
  return linalg::GenericOp::create(
             b, empty.getType(), tensor, empty,
             ArrayRef{b.getMultiDimIdentityMap(order.size()), permuted},
             SmallVector<utils::IteratorType>(order.size(),
                                              utils::IteratorType::parallel),
             body)
      .getResult(0);
}

static void addProductOfWords(OpBuilder &b, Location loc, ValueRange elements) {
  Type sum = elements[2].getType();
  Value lhs = arith::ExtSIOp::create(b, loc, sum, elements[0]);
  Value rhs = arith::ExtSIOp::create(b, loc, sum, elements[1]);
  Value product = arith::MulIOp::create(b, loc, lhs, rhs);
  Value next = arith::AddIOp::create(b, loc, elements[2], product);
  linalg::YieldOp::create(b, loc, next);
}

/// A run-time size has no whole number of pairs, so its factors only become
/// words. The kernel then pairs them in registers.
static void widenFactors(linalg::GenericOp op, const IntegerProduct &product) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> inputs(op.getInputs());
  for (auto [input, factor] : llvm::zip_equal(inputs, product.factors)) {
    int64_t rank = cast<ShapedType>(input.getType()).getRank();
    if (factor.bits != 16)
      input = emitWords(b, input, llvm::to_vector(llvm::seq(rank)), factor);
  }
  op->replaceAllUsesWith(
      linalg::GenericOp::create(b, op.getResultTypes(), inputs, op.getOutputs(),
                                op.getIndexingMapsArray(),
                                op.getIteratorTypesArray(), addProductOfWords));
  op.erase();
}

static void pairFactors(linalg::GenericOp op) {
  std::optional<MatmulLoops> loops = MatmulLoops::match(op);
  std::optional<IntegerProduct> product = IntegerProduct::match(op);
  if (!loops || !product || !llvm::all_of(product->factors, fitsInWord) ||
      llvm::any_of(op.getInputs(), [](Value input) {
        return matchPattern(input, m_Constant());
      }))
    return;
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  if (reductions.size() == 1 && ShapedType::isDynamic(sizes[reductions[0]]))
    return widenFactors(op, *product);
  if (llvm::any_of(reductions, [&](unsigned loop) {
        return ShapedType::isDynamic(sizes[loop]);
      }))
    return;
  unsigned summed = *std::ranges::max_element(
      reductions, {}, [&](unsigned loop) { return sizes[loop]; });
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (sizes[summed] < 2 || !maps[0].isFunctionOfDim(summed) ||
      !maps[1].isFunctionOfDim(summed))
    return;

  ImplicitLocOpBuilder b(op.getLoc(), op);
  unsigned pairLoop = op.getNumLoops();
  // Rows are `[..., pairs, 2]`, and columns `[..., pairs, columns, 2]`.
  auto getRank = [&](AffineExpr index) {
    unsigned loop = cast<AffineDimExpr>(index).getPosition();
    return std::tuple(loop == pairLoop, loop == loops->columns, loop == summed,
                      llvm::is_contained(reductions, loop));
  };
  SmallVector<Value> inputs;
  for (auto [input, map, factor] :
       llvm::zip(op.getInputs(), maps, product->factors)) {
    int64_t axis = *map.getResultPosition(b.getAffineDimExpr(summed));
    SmallVector<AffineExpr> indices(map.getResults());
    indices.insert(indices.begin() + axis + 1, b.getAffineDimExpr(pairLoop));
    SmallVector<int64_t> order =
        llvm::to_vector(llvm::seq(std::ssize(indices)));
    std::ranges::stable_sort(
        order, {}, [&](int64_t own) { return getRank(indices[own]); });
    inputs.push_back(
        emitWords(b, splitIntoPairs(b, input, axis), order, factor));
    map = AffineMap::get(pairLoop + 1, 0, applyPermutation(indices, order),
                         b.getContext());
  }
  maps.back() =
      AffineMap::get(pairLoop + 1, 0, maps.back().getResults(), b.getContext());
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  iterators.push_back(utils::IteratorType::reduction);

  // The sum starts from an odd term. Padding would take a copy of each factor,
  // and would keep the matmul from joining the kernel that makes its rows.
  Value first = sizes[summed] % 2 == 0
                    ? op.getOutputs().front()
                    : emitOneTerm(b, op, summed, sizes[summed] - 1);
  op->replaceAllUsesWith(
      linalg::GenericOp::create(b, op.getResultTypes(), inputs, first, maps,
                                iterators, addProductOfWords));
  op.erase();
}

namespace {
struct PairFactors final : qtensor::impl::PairFactorsPassBase<PairFactors> {
  void runOnOperation() override { getOperation().walk(pairFactors); }
};
} // namespace
