//===- RowReduction.cpp - Reductions with lanes along the row -------------===//

#include "RowReduction.h"

#include "../Combiner.h"
#include "qtensor/Support/LinalgConventions.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

constexpr int64_t kParts = kPartialSums;

bool qtensor::isRowReduction(const LoopNest &nest) {
  constexpr int64_t kMinLength = 8;
  const Expression *reduction = nest.value.findReduction();
  Operation *combiner = reduction ? findCombiner(reduction->op) : nullptr;
  if (!combiner || nest.getReductionLoops().empty())
    return false;
  if (hasPartialSums(reduction->op))
    return true;

  // Constants can be repacked to suit any loop.
  auto suitsLanes = [&](unsigned loop) {
    bool differs = false;
    for (unsigned index : nest.getStepAccesses()) {
      const Access &access = nest.accesses[index];
      if (access.dependsOn(loop) && !access.constant &&
          access.strides[loop] != 1)
        return false;
      differs |= access.dependsOn(loop);
    }
    return differs;
  };
  return combiner->getResult(0).getType().getIntOrFloatBitWidth() <= 32 &&
         nest.sizes.back().getUpperBound() >= kMinLength &&
         suitsLanes(nest.sizes.size() - 1) &&
         llvm::none_of(nest.getParallelLoops(), suitsLanes);
}

/// Turns the keys of floats back into their bits.
static Value flipNegatives(IndexBuilder &b, Value bits) {
  auto splat = [&](int64_t value) {
    return createScalarOrSplatConstant(b, b.getLoc(), bits.getType(), value);
  };
  Value sign = arith::ShRSIOp::create(b, bits, splat(31));
  return arith::XOrIOp::create(b, bits,
                               arith::ShRUIOp::create(b, sign, splat(1)));
}

/// Returns integers that are ordered as `arith.maximumf` orders `reals`: -0 is
/// below +0, and NaN is above all. Their maximum is one quick instruction.
static Value emitKeys(IndexBuilder &b, Value reals) {
  Type type = cast<VectorType>(reals.getType()).clone(b.getI32Type());
  auto splat = [&](int64_t value) {
    return createScalarOrSplatConstant(b, b.getLoc(), type, value);
  };
  // As integers, the negative floats up to minus infinity are the lowest.
  constexpr auto kMinusInfinity =
      std::bit_cast<int32_t>(-std::numeric_limits<float>::infinity());
  Value bits = arith::BitcastOp::create(b, type, reals);
  Value isNegative = arith::CmpIOp::create(b, arith::CmpIPredicate::sle, bits,
                                           splat(kMinusInfinity));
  Value magnitude = arith::AndIOp::create(b, bits, splat(INT32_MAX));
  return b.select(isNegative, arith::XOrIOp::create(b, magnitude, splat(-1)),
                  magnitude);
}

namespace {
class RowEmitter {
public:
  RowEmitter(IndexBuilder &builder, const LoopNest &nest,
             const TileOperands &operands, const Point &point, int64_t lanes,
             bool mayUseKeys)
      : b(builder), nest(nest), operands(operands), point(point),
        combiner(findCombiner(nest.value.findReduction()->op)),
        usesKeys(mayUseKeys && isa<arith::MaximumFOp>(combiner) &&
                 combiner->getResult(0).getType().isF32()) {
    tiling.laneLoop = nest.sizes.size() - 1;
    tiling.lanes = lanes;
  }

  /// Runs `emitRow` for each index of the reduction loops but the last.
  Value reduce(function_ref<Value(Value parts)> emitRow) {
    return emitLoops(nest.numParallelLoops,
                     usesKeys ? emitKeys(b, emitNeutral()) : emitNeutral(),
                     emitRow);
  }
  Value step(Value position, Value parts, Value activeLanes = {}) {
    Point own = point;
    own.back() = {position};
    Value next =
        emitReductionStep(b, nest, tiling, operands, own,
                          usesKeys ? emitNeutral() : parts, activeLanes);
    return usesKeys ? combine(parts, emitKeys(b, next)) : next;
  }
  Value repeat(Value begin, Value end, Value parts,
               function_ref<Value(Value index, Value parts)> body) {
    return b
        .loop(begin, end, parts,
              [&](Value index, ValueRange carried) {
                return SmallVector<Value>{body(index, carried.front())};
              })
        .front();
  }
  Value combine(Value lhs, Value rhs) {
    return usesKeys ? arith::MaxSIOp::create(b, lhs, rhs)
                    : emitCombine(b, combiner, lhs, rhs);
  }
  /// Returns the results that whole rows have been combined into.
  Value finish(Value totals) {
    if (!usesKeys)
      return totals;
    return arith::BitcastOp::create(
        b, cast<VectorType>(totals.getType()).clone(b.getF32Type()),
        flipNegatives(b, totals));
  }
  void setIndex(unsigned loop, Value index) { point[loop] = {index}; }
  Type getPartType() const {
    return usesKeys ? b.getI32Type() : combiner->getResult(0).getType();
  }

private:
  Value emitNeutral() {
    TypedAttr neutral = *arith::getNeutralElement(combiner);
    return arith::ConstantOp::create(
        b, DenseElementsAttr::get(
               VectorType::get({tiling.lanes}, neutral.getType()), neutral));
  }
  Value emitLoops(unsigned loop, Value parts,
                  function_ref<Value(Value)> emitRow) {
    if (loop == tiling.laneLoop)
      return emitRow(parts);
    Value result = repeat(b.size(0), b.size(nest.sizes[loop]), parts,
                          [&](Value index, Value carried) {
                            point[loop] = {index};
                            return emitLoops(loop + 1, carried, emitRow);
                          });
    point[loop] = {};
    return result;
  }

  IndexBuilder &b;
  const LoopNest &nest;
  const TileOperands &operands;
  Point point;
  Operation *combiner;
  /// Whether partial results are the keys of a maximum of floats.
  bool usesKeys;
  Tiling tiling;
};
} // namespace

/// The parts that a short row leaves empty would change nothing.
int64_t qtensor::countPartialResults(const LoopNest &nest) {
  return std::min(kParts, static_cast<int64_t>(llvm::PowerOf2Ceil(
                              nest.sizes.back().getUpperBound())));
}

/// Returns the partial results of a row of `length`, in `lanes` lanes.
static Value emitParts(IndexBuilder &b, RowEmitter &row, Size length,
                       int64_t lanes) {
  return row.reduce([&](Value sums) {
    Value width = b.size(lanes), numWhole = b.size(length.floorDiv(lanes));
    sums =
        row.repeat(b.size(0), numWhole, sums, [&](Value index, Value carried) {
          return row.step(b.mul(index, width), carried);
        });
    if (length.divide(lanes))
      return sums;
    // This runs once at most.
    return row.repeat(numWhole, b.size(length.ceilDiv(lanes)), sums,
                      [&](Value, Value carried) {
                        Value start = b.mul(numWhole, width),
                              rest = b.sub(b.size(length), start);
                        Value next = row.step(start, carried, rest);
                        return b.select(emitLaneMask(b, lanes, rest), next,
                                        carried);
                      });
  });
}

/// `vectors` are one or two, which hold rows of `width` partial results. This
/// combines the upper half of each row with the lower, into one vector.
static Value halveRows(IndexBuilder &b, RowEmitter &row,
                       ArrayRef<Value> vectors, int64_t width) {
  int64_t lanes = cast<VectorType>(vectors.front().getType()).getNumElements();
  auto take = [&](bool isUpper) -> Value {
    SmallVector<int64_t> mask;
    for (int64_t lane : llvm::seq(lanes * std::ssize(vectors)))
      if ((lane % width >= width / 2) == isUpper)
        mask.push_back(lane);
    return vector::ShuffleOp::create(b, vectors.front(), vectors.back(), mask);
  };
  Value lower = take(false);
  return row.combine(lower, take(true));
}

void qtensor::emitRowsByVectors(KernelRewriter &kernel, const LoopNest &nest,
                                const Tiling &tiling,
                                const TileOperands &operands,
                                const Point &point, Value block) {
  IndexBuilder &b = kernel.getBuilder();
  int64_t numParts = countPartialResults(nest), numRows = tiling.lanes;
  RowEmitter row(b, nest, operands, point, numParts, /*mayUseKeys=*/true);
  auto emitRow = [&] {
    Value parts = emitParts(b, row, nest.sizes.back(), numParts);
    for (int64_t width = numParts; width > numRows; width /= 2)
      parts = halveRows(b, row, parts, width);
    return parts;
  };
  if (!tiling.laneLoop)
    return emitEpilogue(b, nest, tiling, operands, point,
                        row.finish(emitRow()));

  // Rows wait on the stack, so that their code is there only once.
  Value waiting = kernel.allocate(numRows * numRows, row.getPartType());
  Value all = b.size(nest.sizes[*tiling.laneLoop]), lanes = b.size(numRows);
  Value count = b.min(all, lanes);
  Value first = b.min(b.mul(block, lanes), b.sub(all, count));
  b.loop(b.size(0), count, [&](Value index) {
    row.setIndex(*tiling.laneLoop, b.add(first, index));
    Value parts = emitRow();
    vector::StoreOp::create(b, parts, waiting, b.mul(index, lanes));
  });
  SmallVector<Value> vectors;
  for (int64_t index : llvm::seq(numRows)) {
    // As in any tile, idle lanes repeat the first.
    Value address = b.select(b.isLess(b.size(index), count),
                             b.size(index * numRows), b.size(0));
    vectors.push_back(vector::LoadOp::create(
        b, VectorType::get({numRows}, row.getPartType()), waiting, address));
  }
  for (int64_t width = numRows; width > 1; width /= 2)
    for (int64_t index : llvm::seq(width / 2))
      vectors[index] =
          halveRows(b, row, ArrayRef(vectors).slice(2 * index, 2), width);
  Value totals = row.finish(vectors.front());
  Operation *combiner = findCombiner(nest.value.findReduction()->op);
  emitTile(b, nest, tiling, operands, point, block,
           [&](TileMemory &, const RowVectors &firsts) {
             return RowVectors{
                 emitCombine(b, combiner, totals, firsts.front())};
           });
}

/// No branch depends on `thread`, so all stay together. Each thread ends
/// up with the result, and all of them store it.
void qtensor::emitRowByThreads(IndexBuilder &b, const LoopNest &nest,
                               const TileOperands &operands, const Point &point,
                               Value thread,
                               function_ref<Value(Value, int64_t)> exchange) {
  Size length = nest.sizes.back();
  RowEmitter row(b, nest, operands, point, /*lanes=*/1, /*mayUseKeys=*/false);
  Value part = row.reduce([&](Value sum) {
    return row.repeat(
        b.size(0), b.size(length.ceilDiv(kParts)), sum,
        [&](Value index, Value carried) {
          Value position = b.add(b.mul(index, b.size(kParts)), thread);
          if (length.divide(kParts))
            return row.step(position, carried);
          Value isInside = b.isLess(position, b.size(length));
          return b.select(
              isInside,
              row.step(b.select(isInside, position, b.size(0)), carried),
              carried);
        });
  });
  for (int64_t bit = kParts / 2; bit != 0; bit /= 2) {
    Value other = exchange(vector::ExtractOp::create(b, part, 0), bit);
    part = row.combine(part,
                       vector::BroadcastOp::create(b, part.getType(), other));
  }
  emitEpilogue(b, nest, Tiling(), operands, point, row.finish(part));
}
