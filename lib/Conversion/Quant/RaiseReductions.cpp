//===- RaiseReductions.cpp - Raise matmuls, convolutions, pools -----------===//

#include "LinalgRaiser.h"
#include "qtensor/Dialect/QTensor/IR/Einsum.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::qtensor;

using Loops = SmallVector<unsigned>;

//===----------------------------------------------------------------------===//
// Axes and loops
//===----------------------------------------------------------------------===//

LinalgRaiser::Indexed LinalgRaiser::readIndexed(linalg::LinalgOp op,
                                                OpOperand *operand) {
  AffineMap map = op.getMatchingIndexingMap(operand);
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return {};
  Value source = operand->get();
  Indexed indexed{op.getNumReductionLoops() == 0 ? readUnbroadcast(source)
                                                 : read(source),
                  {}};
  Ints zeros;
  for (auto [axis, index] : llvm::enumerate(map.getResults())) {
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      indexed.loops.push_back(loop.getPosition());
    else
      zeros.push_back(static_cast<int64_t>(axis));
  }
  for (int64_t axis : zeros)
    indexed.tensor = slice(indexed.tensor, axis, 0, 1);
  indexed.tensor = squeeze(indexed.tensor, zeros);
  return indexed;
}

Value LinalgRaiser::arrange(const Indexed &source, ArrayRef<Loops> groups) {
  if (!source.tensor)
    return {};
  Ints order;
  SmallVector<Size> sizes;
  for (const Loops &group : groups) {
    Size &size = sizes.emplace_back(1);
    for (unsigned loop : group) {
      const unsigned *found = llvm::find(source.loops, loop);
      if (found == source.loops.end())
        continue;
      order.push_back(found - source.loops.begin());
      size = size * getTensorType(source.tensor).getSize(order.back());
    }
  }
  if (order.size() != source.loops.size())
    return {};
  return reshape(transpose(source.tensor, order), sizes);
}

Value LinalgRaiser::arrangeAsResult(linalg::LinalgOp op,
                                    const Indexed &source) {
  AffineMap map = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  return arrange(
      source,
      llvm::map_to_vector(llvm::seq(map.getNumResults()), [&](unsigned axis) {
        return Loops{map.getDimPosition(axis)};
      }));
}

//===----------------------------------------------------------------------===//
// Bodies
//===----------------------------------------------------------------------===//

/// Returns what `combiner` joins to the accumulator of `op`, or null.
static Value getTerm(linalg::LinalgOp op, Operation *combiner) {
  Value soFar = op.getRegionOutputArgs().front();
  if (combiner->getOperand(0) == soFar)
    return combiner->getOperand(1);
  return combiner->getOperand(1) == soFar ? combiner->getOperand(0) : Value();
}

static bool multipliesInputs(linalg::LinalgOp op, Operation *product) {
  return op.getNumDpsInputs() == 2 &&
         std::ranges::is_permutation(
             std::array{product->getOperand(0), product->getOperand(1)},
             std::array<Value, 2>{op.getBlock()->getArgument(0),
                                  op.getBlock()->getArgument(1)});
}

static bool sumsProducts(linalg::LinalgOp op, Operation *combiner) {
  if (auto fused = dyn_cast<math::FmaOp>(combiner))
    return fused.getC() == op.getRegionOutputArgs().front() &&
           multipliesInputs(op, fused);
  Value term = isa<arith::AddFOp>(combiner) ? getTerm(op, combiner) : Value();
  return term && term.getDefiningOp<arith::MulFOp>() &&
         multipliesInputs(op, term.getDefiningOp());
}

/// Whether `value` changes no sum, or no maximum of finite numbers.
static bool isNeutral(Value value, std::optional<PoolKind> pooling) {
  std::optional<double> number = matchSplat(value);
  return number &&
         (pooling == PoolKind::Max ? *number <= -FLT_MAX : *number == 0);
}

Value LinalgRaiser::raiseStructured(linalg::LinalgOp op) {
  AffineMap resultMap = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  Loops parallel;
  op.getParallelDims(parallel);
  if (!resultMap.isProjectedPermutation() ||
      resultMap.getNumResults() != parallel.size() ||
      !llvm::all_of(parallel, [&](unsigned loop) {
        return resultMap.isFunctionOfDim(loop);
      }))
    return {};
  if (op.getNumReductionLoops() == 0)
    return raiseElementwise(op);

  Operation *combiner =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  if (!combiner || op.getNumDpsInputs() == 0 || !isMemoryEffectFree(op))
    return {};
  std::optional<PoolKind> pooling;
  if (!sumsProducts(op, combiner)) {
    if (!isa<arith::AddFOp, arith::MaximumFOp>(combiner) ||
        getTerm(op, combiner) != op.getBlock()->getArgument(0))
      return {};
    pooling = isa<arith::AddFOp>(combiner) ? PoolKind::Sum : PoolKind::Max;
  }
  bool hasWindows = !op.getIndexingMapsArray().front().isProjectedPermutation(
      /*allowZeroInResults=*/true);
  Value result =
      hasWindows ? raiseWindows(op, pooling) : raiseReduction(op, pooling);
  Value first = op.getDpsInits().front();
  if (isNeutral(first, pooling))
    return result;
  return pooling == PoolKind::Max ? maximum(result, readUnbroadcast(first))
                                  : add(result, readUnbroadcast(first));
}

Value LinalgRaiser::raiseReduction(linalg::LinalgOp op,
                                   std::optional<PoolKind> pooling) {
  Loops parallel, reduced;
  op.getParallelDims(parallel);
  op.getReductionDims(reduced);
  Indexed lhs = readIndexed(op, op.getDpsInputOperand(0));
  if (pooling) {
    if (lhs.loops.size() != op.getNumLoops())
      return {};
    auto axes = llvm::map_to_vector(reduced, [&](unsigned loop) -> int64_t {
      return llvm::find(lhs.loops, loop) - lhs.loops.begin();
    });
    llvm::sort(axes);
    llvm::erase_if(lhs.loops, [&](unsigned loop) {
      return llvm::is_contained(reduced, loop);
    });
    return arrangeAsResult(
        op, {squeeze(reduce(*pooling, lhs.tensor, axes), axes), lhs.loops});
  }
  Indexed rhs = readIndexed(op, op.getDpsInputOperand(1));
  if (!lhs.tensor || !rhs.tensor)
    return {};
  Lettering<unsigned> lettering;
  SmallVector<Factor> factors{{lhs.tensor, lettering.getAll(lhs.loops)},
                              {rhs.tensor, lettering.getAll(rhs.loops)}};
  llvm::erase_if(parallel, [&](unsigned loop) {
    return !llvm::is_contained(lhs.loops, loop) &&
           !llvm::is_contained(rhs.loops, loop);
  });
  return arrangeAsResult(
      op, {emitEinsum(*this, std::move(factors), lettering.getAll(parallel)),
           parallel});
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

namespace {
/// The part that each loop has in a convolution or a pool.
struct WindowLoops {
  static std::optional<WindowLoops> match(linalg::LinalgOp op);

  /// For each axis of the input. That of a window's axis is its position.
  Loops input;
  Loops batch, groups, inputChannels, outputChannels, positions, taps;
  WindowSteps steps;
  /// The input's axis for each of `positions`.
  Ints windowAxes;
};
} // namespace

/// Matches `loop * factor`.
static std::optional<std::pair<unsigned, int64_t>>
matchScaledLoop(AffineExpr term) {
  int64_t factor = 1;
  if (term.getKind() == AffineExprKind::Mul) {
    auto product = cast<AffineBinaryOpExpr>(term);
    auto constant = dyn_cast<AffineConstantExpr>(product.getRHS());
    factor = constant ? constant.getValue() : 0;
    term = product.getLHS();
  }
  auto loop = dyn_cast<AffineDimExpr>(term);
  if (!loop || factor < 1)
    return std::nullopt;
  return {{loop.getPosition(), factor}};
}

std::optional<WindowLoops> WindowLoops::match(linalg::LinalgOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (maps.size() != 3 || !maps[1].isProjectedPermutation())
    return std::nullopt;
  auto isParallel = [&](unsigned loop) {
    return maps[2].isFunctionOfDim(loop);
  };
  auto isInFilter = [&](unsigned loop) {
    return maps[1].isFunctionOfDim(loop);
  };
  WindowLoops loops;
  for (auto [axis, index] : llvm::enumerate(maps[0].getResults())) {
    if (auto plain = dyn_cast<AffineDimExpr>(index)) {
      unsigned loop = loops.input.emplace_back(plain.getPosition());
      if (isInFilter(loop))
        (isParallel(loop) ? loops.groups : loops.inputChannels).push_back(loop);
      else if (isParallel(loop))
        loops.batch.push_back(loop);
      continue;
    }
    if (index.getKind() != AffineExprKind::Add)
      return std::nullopt;
    auto position = matchScaledLoop(cast<AffineBinaryOpExpr>(index).getLHS());
    auto tap = matchScaledLoop(cast<AffineBinaryOpExpr>(index).getRHS());
    if (tap && isParallel(tap->first))
      std::swap(position, tap);
    if (!position || !tap || !isParallel(position->first) ||
        isInFilter(position->first) || isParallel(tap->first) ||
        !isInFilter(tap->first))
      return std::nullopt;
    loops.input.push_back(position->first);
    loops.positions.push_back(position->first);
    loops.taps.push_back(tap->first);
    loops.steps.strides.push_back(position->second);
    loops.steps.dilations.push_back(tap->second);
    loops.windowAxes.push_back(static_cast<int64_t>(axis));
  }
  for (unsigned loop : llvm::seq(op.getNumLoops()))
    if (isParallel(loop) && isInFilter(loop) && !maps[0].isFunctionOfDim(loop))
      loops.outputChannels.push_back(loop);
  // Each loop must have just one part.
  Loops all = llvm::to_vector(llvm::concat<unsigned>(
      loops.batch, loops.groups, loops.inputChannels, loops.outputChannels,
      loops.positions, loops.taps));
  llvm::sort(all);
  return llvm::equal(all, llvm::seq(op.getNumLoops())) ? std::optional(loops)
                                                       : std::nullopt;
}

/// Moves neutral padding of `input` to the steps, and returns what it was
/// around.
static Value absorbPadding(Value input, WindowLoops &loops,
                           std::optional<PoolKind> pooling) {
  loops.steps.padLow = loops.steps.padHigh = Ints(loops.positions.size(), 0);
  auto pad = input.getDefiningOp<tensor::PadOp>();
  if (!pad || !isNeutral(pad.getConstantPaddingValue(), pooling))
    return input;
  Ints low, high;
  for (auto [axis, before, after] :
       llvm::enumerate(pad.getStaticLow(), pad.getStaticHigh())) {
    bool isWindowed =
        llvm::is_contained(loops.windowAxes, static_cast<int64_t>(axis));
    if (before < 0 || after < 0 || (!isWindowed && before + after != 0))
      return input;
    if (isWindowed) {
      low.push_back(before);
      high.push_back(after);
    }
  }
  loops.steps.padLow = low;
  loops.steps.padHigh = high;
  return pad.getSource();
}

/// Moves the channels to axis 1 and back. Layouts are the back end's to choose,
/// so that costs nothing.
Value LinalgRaiser::raiseWindows(linalg::LinalgOp op,
                                 std::optional<PoolKind> pooling) {
  std::optional<WindowLoops> loops = WindowLoops::match(op);
  if (!loops)
    return {};
  Indexed input{read(absorbPadding(op.getDpsInputs().front(), *loops, pooling)),
                loops->input};
  auto withEach = [](SmallVector<Loops> groups, ArrayRef<unsigned> singles) {
    for (unsigned loop : singles)
      groups.push_back({loop});
    return groups;
  };
  auto join = [](Loops lhs, const Loops &rhs) {
    llvm::append_range(lhs, rhs);
    return lhs;
  };
  Ints ranges = op.getStaticLoopRanges();
  auto getRanges = [&](const Loops &some) {
    return llvm::map_to_vector(some,
                               [&](unsigned loop) { return ranges[loop]; });
  };
  Loops channels = join(loops->groups, loops->outputChannels);
  if (!input.tensor ||
      ShapedType::isDynamicShape(getRanges(join(channels, loops->taps))))
    return {};

  Indexed result{{}, join(join(loops->batch, channels), loops->positions)};
  if (pooling) {
    if (!channels.empty() || !loops->inputChannels.empty())
      return {};
    result.tensor = pool(*pooling, arrange(input, withEach({}, result.loops)),
                         getRanges(loops->taps), loops->steps);
  } else {
    Value image = arrange(
        input,
        withEach({loops->batch, join(loops->groups, loops->inputChannels)},
                 loops->positions));
    Value filter =
        arrange(readIndexed(op, op.getDpsInputOperand(1)),
                withEach({channels, loops->inputChannels}, loops->taps));
    result.tensor = conv(image, filter, loops->steps,
                         ShapedType::getNumElements(getRanges(loops->groups)));
    if (!result.tensor)
      return {};
    SmallVector<Size> sizes =
        llvm::map_to_vector(loops->batch, [&](unsigned loop) {
          return getTensorType(input.tensor)
              .getSize(llvm::find(input.loops, loop) - input.loops.begin());
        });
    llvm::append_range(sizes, getRanges(channels));
    llvm::append_range(
        sizes, llvm::drop_begin(getTensorType(result.tensor).getSizes(), 2));
    result.tensor = reshape(result.tensor, sizes);
  }
  // The input may have room for more windows than the result has positions.
  for (auto [axis, loop] : llvm::enumerate(result.loops)) {
    if (!llvm::is_contained(loops->positions, loop))
      continue;
    if (ShapedType::isDynamic(ranges[loop]))
      return {};
    if (result.tensor &&
        getTensorType(result.tensor).getSize(static_cast<int64_t>(axis)) !=
            ranges[loop])
      result.tensor =
          slice(result.tensor, static_cast<int64_t>(axis), 0, ranges[loop]);
  }
  return arrangeAsResult(op, result);
}
