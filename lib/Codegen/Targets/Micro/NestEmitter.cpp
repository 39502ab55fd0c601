//===- NestEmitter.cpp - A loop nest, for one small core ------------------===//

#include "NestEmitter.h"

#include "../../Plan/Packing.h"
#include "MicroTile.h"
#include "Stream.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// A loop of a reduction, and how far it moves each stream.
struct StepLoop {
  int64_t length;
  SmallVector<int64_t> strides;
  /// The steps that make one round.
  int64_t unrolled = 1;
};

class NestEmitter {
public:
  NestEmitter(KernelRewriter &kernel, const LoopNest &nest,
              const MicroTarget &target);

  void emitLoops(unsigned loop, const Cursors &cursors, bool isBackward);
  Cursors getStart() const;

private:
  using Values = SmallVector<Value>;
  using Step = function_ref<Values(const Cursors &, ValueRange sums)>;

  void addCorrections(KernelRewriter &kernel, const PackedConstant &weights);
  SmallVector<int64_t> getStrides(unsigned loop) const;
  /// Returns the cursors of each result of a tile. With `joinsLanes`, the first
  /// lane of a vector stands for all.
  SmallVector<Cursors> spread(const Cursors &corner, bool joinsLanes) const;
  Lanes getLanes(unsigned stream) const;

  /// `reduced` is the value of the expression's reduction, if it has one.
  Value evaluate(const Expression &expression, const Cursors &cursors,
                 Value reduced = {});
  Value evaluateBody(const Expression &owner, ValueRange operands,
                     const Cursors &cursors);

  Values emitSteps(ArrayRef<StepLoop> loops, const Cursors &cursors,
                   ValueRange sums, Step step);
  Values emitReduction(const Expression &reduction, const Cursors &corner);
  Values emitDotStep(const Cursors &corner, ValueRange sums);
  Values emitDots(const Expression &reduction, const Cursors &corner);
  void emitTile(const Cursors &corner);

  IndexBuilder &b;
  const LoopNest &nest;
  const MicroTarget &target;
  const ContractionPlan *plan;
  MicroTile tile;
  /// One for each access, and then any for the corrections.
  SmallVector<Stream, 0> streams;
};
} // namespace

//===----------------------------------------------------------------------===//
// Addresses
//===----------------------------------------------------------------------===//

NestEmitter::NestEmitter(KernelRewriter &kernel, const LoopNest &nest,
                         const MicroTarget &target)
    : b(kernel.getBuilder()), nest(nest), target(target),
      plan(kernel.getPlan(nest)),
      tile(MicroTile::choose(nest, plan, target.core)) {
  Blocking blocking{tile.columnLoop, tile.getColumns()};
  std::optional<PackedConstant> weights;
  if (plan)
    weights = packWeights(nest, *plan, blocking);
  for (auto [index, access] : llvm::enumerate(nest.accesses)) {
    if (plan && index == plan->weights)
      streams.emplace_back(kernel.pass(*weights));
    else if (access.constant && !access.isGathered)
      streams.emplace_back(kernel.pass(packConstant(nest, access, blocking)));
    else
      streams.emplace_back(kernel.pass(access));
  }
  if (plan)
    streams[plan->weights].strides[plan->columnLoop] = plan->unit;
  if (plan && plan->hasUnsignedActivation &&
      plan->instruction->activations == Signs::Signed)
    addCorrections(kernel, *weights);
}

/// A signed instruction gets each activation less 128. This adds a stream of
/// what that takes from each sum.
void NestEmitter::addCorrections(KernelRewriter &kernel,
                                 const PackedConstant &weights) {
  NDArray values = NDArray::widen(weights.values);
  ArrayRef<int64_t> shape = values.getShape();
  NDArray totals({shape[0], shape[1], 1, shape[3], 1});
  forEachIndex(shape, [&](ArrayRef<int64_t> index) {
    totals.at(index) += 128 * values.at(index);
  });
  streams.emplace_back(
      kernel.pass(weights.forPanels(nest, totals.narrow(b.getI32Type()))));
  streams.back().strides[plan->columnLoop] = 1;
}

Cursors NestEmitter::getStart() const {
  return llvm::map_to_vector(streams, [&](const Stream &stream) {
    return Cursor{b.size(0), stream.offset};
  });
}

SmallVector<int64_t> NestEmitter::getStrides(unsigned loop) const {
  return llvm::map_to_vector(
      streams, [&](const Stream &stream) { return stream.strides[loop]; });
}

SmallVector<Cursors> NestEmitter::spread(const Cursors &corner,
                                         bool joinsLanes) const {
  // The columns of a row are adjacent.
  SmallVector<unsigned> loops = llvm::to_vector(nest.getParallelLoops());
  std::ranges::stable_partition(
      loops, [&](unsigned loop) { return loop != tile.columnLoop; });
  SmallVector<Cursors> points{corner};
  for (unsigned loop : loops) {
    if (loop == tile.columnLoop && joinsLanes && tile.isVector)
      continue;
    SmallVector<Cursors> finer;
    for (const Cursors &point : points)
      for (int64_t index : llvm::seq(tile.extents[loop]))
        finer.push_back(moveBy(point, getStrides(loop), index));
    points = std::move(finer);
  }
  return points;
}

Lanes NestEmitter::getLanes(unsigned stream) const {
  return tile.isVector ? Lanes{tile.getColumns(),
                               streams[stream].strides[*tile.columnLoop]}
                       : Lanes();
}

//===----------------------------------------------------------------------===//
// Expressions
//===----------------------------------------------------------------------===//

Value NestEmitter::evaluateBody(const Expression &owner, ValueRange operands,
                                const Cursors &cursors) {
  Block *body = linalg::LinalgOp(owner.op).getBlock();
  IRMapping mapping;
  mapping.map(body->getArguments(), operands);
  Lanes lanes = getLanes(0);
  auto lookUp = [&](Value value) {
    return mapping.contains(value)
               ? mapping.lookup(value)
               : lanes.broadcast(b,
                                 b.clone(*value.getDefiningOp())->getResult(0));
  };
  for (Operation &op : body->without_terminator()) {
    Value result = op.getResult(0);
    if (auto read = owner.gathers.find(&op); read != owner.gathers.end()) {
      unsigned index = read->second;
      const std::optional<ComputedIndex> &computed =
          nest.accesses[index].computed;
      mapping.map(
          result,
          computed ? streams[index].gather(b, cursors[index], getLanes(index),
                                           lookUp(computed->position),
                                           computed->stride.getStatic())
                   : streams[index].load(b, cursors[index], getLanes(index)));
    } else if (!result.getType().isIndex() &&
               !matchPattern(&op, m_Constant())) {
      Values inputs = llvm::map_to_vector(op.getOperands(), lookUp);
      Operation *copy = b.clone(op, mapping);
      copy->setOperands(inputs);
      copy->getResult(0).setType(lanes.getType(result.getType()));
    }
  }
  return lookUp(body->getTerminator()->getOperand(0));
}

Value NestEmitter::evaluate(const Expression &expression,
                            const Cursors &cursors, Value reduced) {
  if (std::optional<unsigned> index = expression.access)
    return streams[*index].load(b, cursors[*index], getLanes(*index));
  if (Value scalar = expression.scalar)
    return getLanes(0).broadcast(
        b, b.clone(*scalar.getDefiningOp())->getResult(0));
  if (expression.isReduction())
    return reduced;
  if (!expression.op)
    return {};
  return evaluateBody(expression,
                      llvm::map_to_vector(expression.operands,
                                          [&](const Expression &operand) {
                                            return evaluate(operand, cursors,
                                                            reduced);
                                          }),
                      cursors);
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// Enough for a tile of a 3x3 window.
constexpr int64_t kPlainRoundInstructions = 112;

/// Unrolls `loops` from the inside out, while a round stays short.
static void unrollShortRounds(MutableArrayRef<StepLoop> loops,
                              int64_t mostSteps) {
  int64_t room = std::max<int64_t>(mostSteps, 1);
  for (StepLoop &loop : llvm::reverse(loops)) {
    loop.unrolled = std::min(loop.length, room);
    // The steps that are left over are unrolled too, after the rounds.
    while (loop.unrolled + loop.length % loop.unrolled > room)
      --loop.unrolled;
    if (loop.unrolled != loop.length)
      return;
    room /= loop.length;
  }
}

NestEmitter::Values NestEmitter::emitSteps(ArrayRef<StepLoop> loops,
                                           const Cursors &cursors,
                                           ValueRange sums, Step step) {
  if (loops.empty())
    return step(cursors, sums);
  const StepLoop &loop = loops.front();
  auto emitRound = [&](const Cursors &first, Values soFar, int64_t count) {
    for (int64_t index : llvm::seq(count))
      soFar = emitSteps(loops.drop_front(), moveBy(first, loop.strides, index),
                        soFar, step);
    return soFar;
  };
  int64_t rounds = loop.length / loop.unrolled, done = rounds * loop.unrolled;
  Values result =
      b.loop(b.size(0), b.size(rounds), sums, [&](Value round, ValueRange own) {
        return emitRound(moveBy(b, cursors, loop.strides,
                                b.mul(round, b.size(loop.unrolled))),
                         own, loop.unrolled);
      });
  return emitRound(moveBy(cursors, loop.strides, done), result,
                   loop.length - done);
}

NestEmitter::Values NestEmitter::emitReduction(const Expression &reduction,
                                               const Cursors &corner) {
  Values first = llvm::map_to_vector(
      spread(corner, /*joinsLanes=*/true), [&](const Cursors &point) {
        return evaluate(reduction.operands.back(), point);
      });
  if (llvm::is_contained(nest.sizes, Size(0)))
    return first;
  SmallVector<StepLoop, 0> loops;
  for (unsigned loop : nest.getReductionLoops())
    loops.push_back({nest.sizes[loop].getStatic(), getStrides(loop)});
  unrollShortRounds(loops, kPlainRoundInstructions / (3 * std::ssize(first)));
  return emitSteps(
      loops, corner, first, [&](const Cursors &at, ValueRange sums) {
        Values next;
        for (auto [point, sum] :
             llvm::zip_equal(spread(at, /*joinsLanes=*/true), sums)) {
          Values operands;
          for (const Expression &input : llvm::drop_end(reduction.operands))
            operands.push_back(evaluate(input, point));
          operands.push_back(sum);
          next.push_back(evaluateBody(reduction, operands, point));
        }
        return next;
      });
}

NestEmitter::Values NestEmitter::emitDotStep(const Cursors &corner,
                                             ValueRange sums) {
  SmallVector<Cursors> points = spread(corner, /*joinsLanes=*/false);
  Lanes terms{plan->unit, 1};
  bool isCentred = streams.size() > nest.accesses.size();
  SmallVector<Values> rows;
  for (int64_t row : llvm::seq(plan->tileRows)) {
    Value codes = streams[plan->activation].load(
        b, points[row * plan->tileColumns][plan->activation], terms);
    if (isCentred)
      codes = arith::XOrIOp::create(
          b, codes,
          terms.broadcast(b, b.create<arith::ConstantIntOp>(INT8_MIN, 8)));
    rows.push_back(target.emitFactors(
        b, codes, plan->hasUnsignedActivation && !isCentred));
  }
  Values next(sums);
  for (int64_t column : llvm::seq(plan->tileColumns)) {
    Values weights = target.emitFactors(
        b, streams[plan->weights].load(b, points[column][plan->weights], terms),
        plan->hasUnsignedWeights);
    for (auto [row, activations] : llvm::enumerate(rows)) {
      Value &sum = next[row * plan->tileColumns + column];
      sum = target.emitDot(b, activations, weights, sum);
    }
  }
  return next;
}

NestEmitter::Values NestEmitter::emitDots(const Expression &reduction,
                                          const Cursors &corner) {
  SmallVector<StepLoop, 0> loops;
  for (unsigned loop : plan->tapLoops)
    loops.push_back({nest.sizes[loop].getStatic(), getStrides(loop)});
  StepLoop &run = loops.emplace_back(plan->getUnitsPerRun(),
                                     SmallVector<int64_t>(streams.size(), 0));
  run.strides[plan->activation] = plan->unit;
  run.strides[plan->weights] = plan->unit * plan->tileColumns;
  unrollShortRounds(loops, target.core.roundInstructions /
                               countStepInstructions(*plan, target));

  SmallVector<Cursors> points = spread(corner, /*joinsLanes=*/true);
  auto emitFirst = [&](const Cursors &point) {
    Value first = evaluate(reduction.operands.back(), point);
    unsigned corrections = nest.accesses.size();
    return corrections == streams.size()
               ? first
               : arith::AddIOp::create(
                     b, first,
                     streams[corrections].load(b, point[corrections],
                                               getLanes(corrections)));
  };
  auto step = [&](const Cursors &at, ValueRange sums) {
    return emitDotStep(at, sums);
  };
  if (!tile.isVector)
    return emitSteps(loops, corner, llvm::map_to_vector(points, emitFirst),
                     step);

  // Each sum has a register of its own, until those become lanes.
  Values zeros(plan->tileRows * plan->tileColumns,
               b.create<arith::ConstantIntOp>(0, 32));
  Values sums = emitSteps(loops, corner, zeros, step), rows;
  for (auto [row, point] : llvm::enumerate(points)) {
    Value lanes = vector::FromElementsOp::create(
        b, getLanes(0).getType(b.getI32Type()),
        ValueRange(sums).slice(row * plan->tileColumns, plan->tileColumns));
    rows.push_back(arith::AddIOp::create(b, lanes, emitFirst(point)));
  }
  return rows;
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

void NestEmitter::emitTile(const Cursors &corner) {
  SmallVector<Cursors> points = spread(corner, /*joinsLanes=*/true);
  Values values(points.size());
  if (const Expression *reduction = nest.value.findReduction())
    values =
        plan ? emitDots(*reduction, corner) : emitReduction(*reduction, corner);
  // With all loads in front of all stores, results can share them.
  for (auto [point, value] : llvm::zip_equal(points, values))
    value = evaluate(nest.value, point, value);
  for (auto [point, value] : llvm::zip_equal(points, values))
    streams.front().store(b, point.front(), getLanes(0), value);
}

void NestEmitter::emitLoops(unsigned loop, const Cursors &cursors,
                            bool isBackward) {
  if (loop == nest.numParallelLoops)
    return emitTile(cursors);
  int64_t length = nest.sizes[loop].getStatic(), extent = tile.extents[loop];
  int64_t count = llvm::divideCeilSigned(length, extent);
  // A constant that is packed along this loop moves by blocks.
  SmallVector<int64_t> strides = getStrides(loop);
  SmallVector<int64_t> blockStrides(streams.size(), 0);
  for (auto [stream, stride, blockStride] :
       llvm::zip_equal(streams, strides, blockStrides))
    if (loop == tile.columnLoop && stream.blockStride != 0)
      std::tie(stride, blockStride) = std::pair(0, stream.blockStride);

  b.loop(b.size(0), b.size(count), {}, [&](Value number, ValueRange) {
    if (isBackward)
      number = b.sub(b.size(count - 1), number);
    Value start = b.mul(number, b.size(extent));
    if (length % extent != 0)
      start = b.min(start, b.size(length - extent));
    emitLoops(
        loop + 1,
        moveBy(b, moveBy(b, cursors, strides, start), blockStrides, number),
        /*isBackward=*/false);
    return Values();
  });
}

void qtensor::emitMicroNest(KernelRewriter &kernel, const LoopNest &nest,
                            const MicroTarget &target, bool isBackward) {
  if (nest.getTripCount(nest.getParallelLoops()) == 0)
    return;
  NestEmitter emitter(kernel, nest, target);
  emitter.emitLoops(0, emitter.getStart(), isBackward);
}
