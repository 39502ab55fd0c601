//===- RowReduction.cpp - Reductions with lanes along the row -------------===//

#include "RowReduction.h"

#include "../Combiner.h"
#include "qtensor/Support/LinalgConventions.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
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

/// Turns the bits of floats into signed integers of the same order, or back.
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
  Value isNaN =
      arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, reals, reals);
  reals = b.select(isNaN, math::AbsFOp::create(b, reals), reals);
  Type type = cast<VectorType>(reals.getType()).clone(b.getI32Type());
  return flipNegatives(b, arith::BitcastOp::create(b, type, reals));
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
  void finish(Value total) {
    if (usesKeys)
      total = arith::BitcastOp::create(
          b, cast<VectorType>(total.getType()).clone(b.getF32Type()),
          flipNegatives(b, total));
    emitEpilogue(b, nest, Tiling(), operands, point, total);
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

void qtensor::emitRowByVectors(IndexBuilder &b, const LoopNest &nest,
                               const TileOperands &operands,
                               const Point &point) {
  // The parts that a short row leaves empty would change nothing.
  Size length = nest.sizes.back();
  int64_t lanes = std::min(
      kParts, static_cast<int64_t>(llvm::PowerOf2Ceil(length.getUpperBound())));
  RowEmitter row(b, nest, operands, point, lanes, /*mayUseKeys=*/true);
  Value parts = row.reduce([&](Value sums) {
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
  for (int64_t half = lanes / 2; half != 0; half /= 2) {
    auto take = [&](int64_t first) -> Value {
      return vector::ShuffleOp::create(
          b, parts, parts, llvm::to_vector(llvm::seq(first, first + half)));
    };
    Value low = take(0);
    parts = row.combine(low, take(half));
  }
  row.finish(parts);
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
  row.finish(part);
}
