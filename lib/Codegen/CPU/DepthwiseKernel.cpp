//===- DepthwiseKernel.cpp - Dots in which each lane has its own ----------===//

#include "DepthwiseKernel.h"

#include "../Plan/IntegerProduct.h"
#include "../Tiles/Shuffles.h"
#include "ChooseTiling.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

/// The terms that a dot adds in each lane.
constexpr int64_t kDotTerms = 4;

bool qtensor::suitsDepthwiseDots(const LoopNest &nest, const Tiling &tiling,
                                 const CPUTarget &target) {
  // All taps are unrolled.
  constexpr int64_t kMostTaps = 128;
  SmallVector<unsigned> factors = nest.getStepAccesses();
  Size taps = nest.getTripCount(nest.getReductionLoops());
  if (factors.size() != 2 || !tiling.laneLoop || !taps.isStatic() ||
      taps.getStatic() < 2 || taps.getStatic() > kMostTaps)
    return false;
  const Access &activation = nest.accesses[factors[0]];
  const Access &weights = nest.accesses[factors[1]];
  auto product = IntegerProduct::match(nest.value.findReduction()->op);
  auto isFit = [&](const MatrixInstruction &dot) {
    return product->suits(dot, /*weights=*/1) && dot.rows == 1 &&
           dot.depth == kDotTerms && !dot.saturates &&
           dot.activations != Signs::Signed && tiling.lanes % dot.columns == 0;
  };
  return product && product->factors[0].isUnsignedByte() &&
         llvm::any_of(target.instructions, isFit) && !activation.constant &&
         activation.storageType.isInteger(8) &&
         activation.strides[*tiling.laneLoop] == 1 && weights.constant &&
         weights.storageType.isInteger(8) &&
         weights.dependsOn(*tiling.laneLoop);
}

namespace {
/// The taps of one dot.
struct TapGroup {
  /// Their indices in each reduction loop.
  SmallVector<SmallVector<int64_t>, kDotTerms> taps;
  /// Groups with the same band read the same lines of the image.
  int64_t band;
  int64_t column;
};
} // namespace

/// Groups the taps of each column of the window. A window of one line has no
/// columns to speak of, so its taps are grouped along the line.
static SmallVector<TapGroup, 0> groupTaps(const LoopNest &nest,
                                          std::optional<Window> window) {
  SmallVector<int64_t> sizes;
  for (unsigned loop : nest.getReductionLoops())
    sizes.push_back(nest.sizes[loop].getStatic());
  bool hasColumns = window && sizes.size() > 1;
  size_t across = hasColumns ? window->tapLoop - nest.numParallelLoops : 0;
  int64_t numColumns = hasColumns ? std::exchange(sizes[across], 1) : 1;

  SmallVector<TapGroup, 0> groups;
  for (int64_t column : llvm::seq(numColumns)) {
    int64_t count = 0;
    forEachIndex(sizes, [&](ArrayRef<int64_t> tap) {
      if (count++ % kDotTerms == 0)
        groups.push_back({{}, count / kDotTerms, column});
      groups.back().taps.emplace_back(tap)[across] += column;
    });
  }
  return groups;
}

static PackedConstant packTaps(const LoopNest &nest, const Tiling &tiling,
                               const Access &weights,
                               ArrayRef<TapGroup> groups) {
  SmallVector<std::optional<int64_t>> terms(kDotTerms * groups.size());
  for (auto [step, group] : llvm::enumerate(groups)) {
    for (auto [place, tap] : llvm::enumerate(group.taps)) {
      int64_t offset = 0;
      for (auto [loop, index] : llvm::zip_equal(nest.getReductionLoops(), tap))
        offset += index * weights.strides[loop].getStatic();
      terms[kDotTerms * step + place] = offset;
    }
  }
  return packTerms(nest, weights, {tiling.laneLoop, tiling.lanes}, terms,
                   kDotTerms);
}

/// Returns the activations of `group` for a row, with four bytes in each lane.
/// Those of other rows and groups often come out as equal ops, for CSE.
static Value loadTaps(IndexBuilder &b, TileMemory &memory, const LoopNest &nest,
                      const Operand &activation, const TapGroup &group,
                      size_t row, const CPUTarget &target) {
  SmallVector<Value> vectors;
  for (ArrayRef<int64_t> tap : group.taps) {
    Operand moved = activation;
    for (auto [loop, index] : llvm::zip_equal(nest.getReductionLoops(), tap))
      addToSum(moved.offset, activation.strides[loop] * index);
    vectors.push_back(memory.load(moved, row));
  }
  if (vectors.size() > 1)
    return target.interleaveBytes(b, vectors);
  VectorType bytes = getVectorType(vectors.front());
  return vector::BitCastOp::create(
      b, VectorType::get({kDotTerms * bytes.getNumElements()}, b.getI8Type()),
      arith::ExtUIOp::create(b, bytes.clone(b.getI32Type()), vectors.front()));
}

void qtensor::emitDepthwiseDots(const NestSite &site, const Tiling &tiling,
                                const CPUTarget &target) {
  IndexBuilder &b = site.kernel.getBuilder();
  const LoopNest &nest = site.nest;
  SmallVector<unsigned> factors = nest.getStepAccesses();
  std::optional<Window> window = findOverlap(nest, tiling);
  SmallVector<TapGroup, 0> groups = groupTaps(nest, window);
  TileOperands operands =
      site.passOperands(tiling, [&](unsigned access) -> std::optional<Operand> {
        if (access != factors[1])
          return std::nullopt;
        return site.kernel.pass(
            packTaps(nest, tiling, nest.accesses[factors[1]], groups));
      });
  const Operand &weights = operands.accesses[factors[1]];
  int64_t width = kDotTerms * tiling.lanes;

  auto reduce = [&](TileMemory &memory, RowVectors sums) {
    // In the order of the activations, each needs a register only briefly.
    SmallVector<std::tuple<int64_t, int64_t, size_t, int64_t>> dots;
    for (auto [step, group] : llvm::enumerate(groups))
      for (int64_t row : llvm::seq(std::ssize(sums)))
        dots.emplace_back(group.band,
                          group.column + (window ? row * window->shift : 0),
                          row, step);
    llvm::sort(dots);
    for (auto [band, column, row, step] : dots) {
      Value lhs = loadTaps(b, memory, nest, operands.accesses[factors[0]],
                           groups[step], row, target);
      Value rhs = vector::LoadOp::create(
          b, getVectorType(lhs), weights.memory,
          memory.getAddress(weights, row, {{}, step}, width));
      sums[row] = exec::DotOp::create(b, lhs, rhs, sums[row]);
    }
    return sums;
  };
  emitAllTiles(site, tiling, operands, reduce);
}
