//===- TileEmitter.cpp - Emit the code of one register tile ---------------===//
//
// Each row is emitted by itself. What rows share, such as a vector of weights,
// comes out as equal ops, which CSE then merges.
//
//===----------------------------------------------------------------------===//

#include "TileEmitter.h"
#include "Combiner.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::qtensor;

/// The innermost loop of a plain reduction is unrolled up to this size.
constexpr int64_t kMaxUnrolledTaps = 7;

namespace {

/// One vector for each row.
using Rows = SmallVector<Value>;

/// Some rows whose lanes are computed together, as one long vector.
struct RowSpan {
  size_t first;
  int64_t count = 1;
};

class TileEmitter {
public:
  TileEmitter(IndexBuilder &builder, const LoopNest &nest, const Tiling &tiling,
              const TileOperands &operands, ArrayRef<Point> rows, Value block,
              Value activeLanes = {})
      : b(builder), nest(nest), tiling(tiling), operands(operands),
        memory(builder, nest, tiling, rows, block, activeLanes) {}

  void emit();
  Rows emitStep(const Rows &sums);
  EarlyLoads loadEarly(ArrayRef<unsigned> accesses);
  void emitAfterSums(ArrayRef<Value> sums, const EarlyLoads &early);

private:
  VectorType getType(RowSpan span, Type element) const {
    return VectorType::get({span.count * tiling.lanes}, element);
  }
  Value splat(RowSpan span, Value scalar);
  Value join(RowSpan span, function_ref<Value(size_t row)> getRow);
  Value takeRow(Value joined, RowSpan span, size_t row);

  bool isPermutedTable(const Access &read) const;
  Value lookUp(unsigned access, size_t row, Value positions);
  Value gather(unsigned access, size_t row, Value positions);
  Value gatherAll(unsigned access, RowSpan span, Value positions);

  void emitStores();

  Value applyBody(const Expression &expression, RowSpan span,
                  ArrayRef<Value> arguments);
  Value evaluate(const Expression &expression, RowSpan span);

  Rows emitLoops(ArrayRef<unsigned> loops, const Rows &sums, bool unrollLast,
                 function_ref<Rows(const Rows &)> body);
  Rows emitReduction(const Expression &reduction);
  Rows emitDots(const DotPlan &dot, const Rows &first);
  Rows emitDotSteps(const DotPlan &dot, int64_t count, Value weights,
                    Value weightsAddress, Value activationOffset,
                    const Rows &sums);
  Rows emitExtraSteps(const DotPlan &dot, const Rows &sums);
  Value resize(Value vector, int64_t lanes);

  IndexBuilder &b;
  const LoopNest &nest;
  const Tiling &tiling;
  const TileOperands &operands;
  TileMemory memory;
  Rows reduced;
  EarlyLoads loaded;
};

} // namespace

//===----------------------------------------------------------------------===//
// Elementwise code
//===----------------------------------------------------------------------===//

/// `scalar` is a constant from outside the kernel's loops.
Value TileEmitter::splat(RowSpan span, Value scalar) {
  return b.createOrFold<vector::BroadcastOp>(
      getType(span, scalar.getType()),
      b.clone(*scalar.getDefiningOp())->getResult(0));
}

Value TileEmitter::join(RowSpan span, function_ref<Value(size_t)> getRow) {
  if (span.count == 1)
    return getRow(span.first);
  int64_t half = span.count / 2;
  Value low = join({span.first, half}, getRow);
  Value high = join({span.first + half, span.count - half}, getRow);
  return vector::ShuffleOp::create(
      b, low, high, llvm::to_vector(llvm::seq(span.count * tiling.lanes)));
}

Value TileEmitter::takeRow(Value joined, RowSpan span, size_t row) {
  if (span.count == 1)
    return joined;
  int64_t first = static_cast<int64_t>(row - span.first) * tiling.lanes;
  return vector::ShuffleOp::create(
      b, joined, joined,
      llvm::to_vector(llvm::seq(first, first + tiling.lanes)));
}

bool TileEmitter::isPermutedTable(const Access &read) const {
  // Fewer lanes take less time to load one by one.
  constexpr int64_t kMinLanes = 16;
  return tiling.laneLoop &&
         tiling.lanes * std::min(tiling.rows, tiling.joinedRows) >= kMinLanes &&
         nest.isScattered(read, *tiling.laneLoop) &&
         !read.dependsOn(*tiling.laneLoop) && read.storageType.isInteger(8) &&
         read.elementType == read.storageType && read.computed->stride == 1 &&
         read.computed->size.isStatic() &&
         read.computed->size.getStatic() <= tiling.permutedTableBytes;
}

Value TileEmitter::lookUp(unsigned access, size_t row, Value positions) {
  const Operand &operand = operands.accesses[access];
  Value table = vector::LoadOp::create(
      b,
      VectorType::get({nest.accesses[access].computed->size.getStatic()},
                      b.getI8Type()),
      operand.memory, memory.getAddress(operand, row));
  VectorType bytes = cast<VectorType>(positions.getType()).clone(b.getI8Type());
  if (positions.getType() != bytes)
    positions = b.createOrFold<arith::TruncIOp>(
        bytes, positions, arith::IntegerOverflowFlags::nuw);
  return exec::LookupOp::create(b, table, positions);
}

/// `positions` is the vector of the access's computed index, if it has one.
Value TileEmitter::gather(unsigned access, size_t row, Value positions) {
  const Access &read = nest.accesses[access];
  if (isPermutedTable(read))
    return lookUp(access, row, positions);
  SmallVector<Value> offsets;
  if (positions) {
    bool differ = tiling.laneLoop && nest.isScattered(read, *tiling.laneLoop);
    for (int64_t lane : llvm::seq(differ ? tiling.lanes : 1)) {
      Value position = arith::IndexCastUIOp::create(
          b, b.getIndexType(), vector::ExtractOp::create(b, positions, lane));
      offsets.push_back(b.mul(position, b.size(read.computed->stride)));
    }
  }
  return memory.load(operands.accesses[access], row, offsets);
}

Value TileEmitter::gatherAll(unsigned access, RowSpan span, Value positions) {
  const Access &read = nest.accesses[access];
  if (isPermutedTable(read) &&
      llvm::none_of(tiling.rowLoops,
                    [&](unsigned loop) { return read.dependsOn(loop); }))
    return lookUp(access, span.first, positions);
  return join(span, [&](size_t row) {
    return gather(access, row,
                  positions ? takeRow(positions, span, row) : Value());
  });
}

/// Emits the body of an op with vectors in place of its scalars.
Value TileEmitter::applyBody(const Expression &expression, RowSpan span,
                             ArrayRef<Value> arguments) {
  linalg::LinalgOp op = expression.op;
  IRMapping vectors;
  vectors.map(op.getBlock()->getArguments(), arguments);
  auto getVector = [&](Value scalar) {
    if (vectors.contains(scalar))
      return vectors.lookup(scalar);
    return splat(span, scalar);
  };
  for (Operation &inner : op.getBlock()->without_terminator()) {
    Value scalar = inner.getResult(0);
    if (matchPattern(&inner, m_Constant()) || scalar.getType().isIndex())
      continue;
    if (auto read = expression.gathers.find(&inner);
        read != expression.gathers.end()) {
      const auto &computed = nest.accesses[read->second].computed;
      vectors.map(scalar, gatherAll(read->second, span,
                                    computed ? getVector(computed->position)
                                             : Value()));
      continue;
    }
    Rows inputs = llvm::map_to_vector(inner.getOperands(), getVector);
    Operation *copy = b.clone(inner);
    copy->setOperands(inputs);
    Value result = copy->getResult(0);
    result.setType(getType(span, result.getType()));
    // LLVM must not take its own liberties with a sum that has partial sums.
    if (auto sum = dyn_cast<arith::AddFOp>(copy))
      sum.setFastmath(arith::FastMathFlags::none);
    vectors.map(scalar, result);
  }
  return getVector(op.getBlock()->getTerminator()->getOperand(0));
}

/// Returns null for an operand that nothing reads.
Value TileEmitter::evaluate(const Expression &expression, RowSpan span) {
  if (std::optional<unsigned> access = expression.access)
    return join(span, [&](size_t row) {
      Value early = loaded.lookup({*access, row});
      return early ? early : memory.load(operands.accesses[*access], row);
    });
  if (expression.scalar)
    return splat(span, expression.scalar);
  if (!expression.op)
    return {};
  if (expression.isReduction())
    return join(span, [&](size_t row) { return reduced[row]; });
  return applyBody(
      expression, span,
      llvm::map_to_vector(expression.operands, [&](const Expression &operand) {
        return evaluate(operand, span);
      }));
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

Rows TileEmitter::emitLoops(ArrayRef<unsigned> loops, const Rows &sums,
                            bool unrollLast,
                            function_ref<Rows(const Rows &)> body) {
  if (loops.empty())
    return body(sums);
  auto iterate = [&](Index index, const Rows &carried) {
    memory.setIndex(loops.front(), index);
    Rows next = emitLoops(loops.drop_front(), carried, unrollLast, body);
    memory.setIndex(loops.front(), {});
    return next;
  };
  Size size = nest.sizes[loops.front()];
  if (tiling.unrollsReduction ||
      (unrollLast && loops.size() == 1 && size.isStatic() &&
       size.getStatic() <= kMaxUnrolledTaps)) {
    Rows carried = sums;
    for (int64_t index : llvm::seq(size.getStatic()))
      carried = iterate({{}, index}, carried);
    return carried;
  }
  return b.loop(b.size(0), b.size(size), sums,
                [&](Value index, ValueRange carried) {
                  return iterate({index}, carried);
                });
}

/// Drops the last lanes of `vector`, or repeats its last lane.
Value TileEmitter::resize(Value vector, int64_t lanes) {
  int64_t last = cast<VectorType>(vector.getType()).getNumElements() - 1;
  SmallVector<int64_t> mask = llvm::map_to_vector(
      llvm::seq(lanes), [&](int64_t lane) { return std::min(lane, last); });
  return b.createOrFold<vector::ShuffleOp>(vector, vector, mask);
}

/// Emits `count` steps that follow one another in both factors.
Rows TileEmitter::emitDotSteps(const DotPlan &dot, int64_t count, Value weights,
                               Value weightsAddress, Value activationOffset,
                               const Rows &sums) {
  int64_t depth = dot.getDepth(), width = tiling.paddedLanes * depth;
  auto factorsType = VectorType::get({width}, dot.factorType);
  auto wordsType = VectorType::get({tiling.paddedLanes * 2}, b.getI16Type());
  const Operand &activation = operands.accesses[dot.activation];
  auto loadFactors = [&](size_t row, int64_t step) {
    // Weights stay narrow in memory, since each is loaded once for many rows.
    Value rhs = vector::LoadOp::create(
        b, factorsType.clone(getElementTypeOrSelf(weights)), weights,
        b.add(weightsAddress, b.size(step * width)));
    if (rhs.getType() != factorsType)
      rhs = arith::ExtSIOp::create(b, factorsType, rhs);
    Value address =
        memory.getAddress(activation, row, {activationOffset, step * depth});
    return std::pair(
        emitRepeatedLane(b, activation.memory, address, tiling.paddedLanes),
        rhs);
  };

  Rows next;
  for (auto [row, sum] : llvm::enumerate(sums)) {
    auto [lhs, rhs] = loadFactors(row, 0);
    if (dot.stepsPerWord != 0) {
      Value words = exec::PairDotOp::create(b, wordsType, lhs, rhs);
      for (int64_t step = 1; step < count; ++step) {
        std::tie(lhs, rhs) = loadFactors(row, step);
        words = arith::AddIOp::create(
            b, words, exec::PairDotOp::create(b, wordsType, lhs, rhs));
      }
      lhs = words;
      rhs = createScalarOrSplatConstant(b, b.getLoc(), wordsType, 1);
    }
    if (dot.isSigned)
      lhs = arith::XOrIOp::create(
          b, lhs,
          createScalarOrSplatConstant(b, b.getLoc(), factorsType, INT8_MIN));
    next.push_back(exec::DotOp::create(b, lhs, rhs, sum, dot.isSigned));
  }
  return next;
}

Rows TileEmitter::emitExtraSteps(const DotPlan &dot, const Rows &sums) {
  const TileOperands::Extra &extra = *operands.extraSteps;
  auto loadIndex = [&](Value table, Value position) -> Value {
    return arith::IndexCastOp::create(
        b, b.getIndexType(), memref::LoadOp::create(b, table, position));
  };
  Value begin =
      loadIndex(extra.firsts.memory, memory.getAddress(extra.firsts, 0));
  Value end = loadIndex(extra.firsts.memory,
                        memory.getAddress(extra.firsts, 0, {{}, 1}));
  SmallVector<Size> strides;
  for (unsigned loop : dot.tapLoops)
    if (dot.hasRunTimeStride(nest, loop))
      strides.push_back(nest.accesses[dot.activation].strides[loop]);
  strides.push_back(1);
  return b.loop(begin, end, sums, [&](Value step, ValueRange carried) {
    Value offset = b.size(0), first = b.mul(step, b.size(std::ssize(strides)));
    for (int64_t column : llvm::seq(std::ssize(strides))) {
      Value index = loadIndex(extra.offsets, b.add(first, b.size(column)));
      offset = b.add(offset, b.mul(index, b.size(strides[column])));
    }
    Value address = b.mul(step, b.size(tiling.paddedLanes * dot.getDepth()));
    return emitDotSteps(dot, 1, extra.weights, address, offset, carried);
  });
}

Rows TileEmitter::emitDots(const DotPlan &dot, const Rows &first) {
  auto resizeAll = [&](const Rows &rows, int64_t lanes) {
    return llvm::map_to_vector(rows,
                               [&](Value row) { return resize(row, lanes); });
  };
  const Operand &weights = operands.accesses[dot.weights];
  int64_t count = dot.getStepsPerGroup(), depth = count * dot.getDepth();
  int64_t width = tiling.paddedLanes * depth;
  // A counter of the groups in a panel, and the start of the next panel.
  Operand groups{{}, {}, {}, SmallVector<Size>(nest.sizes.size(), 0)};
  Value next;
  if (operands.prefetch) {
    for (unsigned loop : dot.tapLoops)
      groups.strides[loop] = *weights.strides[loop].divide(width);
    next = memory.getAddress(weights, 0, {{}, *weights.blockStride});
  }
  auto emitGroup = [&](Value group, ValueRange carried) {
    if (operands.prefetch)
      operands.prefetch->emitPrefetch(b, weights.memory, next,
                                      memory.getAddress(groups, 0, {group}),
                                      dot.countSteps(nest) / count);
    Value address = memory.getAddress(weights, 0, {group}, width);
    return emitDotSteps(dot, count, weights.memory, address,
                        b.mul(group, b.size(depth)), carried);
  };
  // Groups are not unrolled. LLVM would regroup the additions of neighbouring
  // ones, for which a full tile has no registers to spare.
  auto emitRun = [&](const Rows &sums) {
    return b.loop(b.size(0), b.size(dot.numSteps / count), sums, emitGroup);
  };
  Rows sums = emitLoops(dot.tapLoops, resizeAll(first, tiling.paddedLanes),
                        /*unrollLast=*/false, emitRun);
  if (operands.extraSteps)
    sums = emitExtraSteps(dot, sums);
  return resizeAll(sums, tiling.lanes);
}

Rows TileEmitter::emitReduction(const Expression &reduction) {
  Rows first;
  for (size_t row : llvm::seq(memory.getNumRows()))
    first.push_back(evaluate(reduction.operands.back(), {row}));
  if (operands.shortfall)
    for (auto [row, sum] : llvm::enumerate(first))
      sum =
          arith::AddIOp::create(b, sum, memory.load(*operands.shortfall, row));
  if (tiling.dot)
    return emitDots(*tiling.dot, first);

  return emitLoops(llvm::to_vector(nest.getReductionLoops()), first,
                   /*unrollLast=*/true,
                   [&](const Rows &sums) { return emitStep(sums); });
}

Rows TileEmitter::emitStep(const Rows &sums) {
  const Expression &reduction = *nest.value.findReduction();
  Rows next;
  for (auto [row, sum] : llvm::enumerate(sums)) {
    SmallVector<Value> arguments;
    for (const Expression &input : llvm::drop_end(reduction.operands))
      arguments.push_back(evaluate(input, {row}));
    arguments.push_back(sum);
    next.push_back(applyBody(reduction, {row}, arguments));
  }
  return next;
}

void TileEmitter::emit() {
  if (const Expression *reduction = nest.value.findReduction())
    reduced = emitReduction(*reduction);
  emitStores();
}

EarlyLoads TileEmitter::loadEarly(ArrayRef<unsigned> accesses) {
  for (unsigned access : accesses)
    for (size_t row : llvm::seq(memory.getNumRows()))
      loaded[{access, row}] = memory.load(operands.accesses[access], row);
  return loaded;
}

void TileEmitter::emitAfterSums(ArrayRef<Value> sums, const EarlyLoads &early) {
  loaded = early;
  const Expression &reduction = *nest.value.findReduction();
  const Expression &first = reduction.operands.back();
  for (auto [row, sum] : llvm::enumerate(sums))
    reduced.push_back(emitCombine(b, findCombiner(reduction.op), sum,
                                  evaluate(first, {row})));
  emitStores();
}

void TileEmitter::emitStores() {
  // With no store between them, the rows can share the epilogue's loads.
  Rows results;
  while (size_t rest = memory.getNumRows() - results.size()) {
    RowSpan span{results.size(),
                 std::min(tiling.joinedRows,
                          static_cast<int64_t>(llvm::bit_floor(rest)))};
    Value joined = evaluate(nest.value, span);
    for (size_t row : llvm::seq<size_t>(span.first, span.first + span.count))
      results.push_back(takeRow(joined, span, row));
  }
  memory.store(results, operands.accesses.front());
}

void qtensor::emitTile(IndexBuilder &builder, const LoopNest &nest,
                       const Tiling &tiling, const TileOperands &operands,
                       ArrayRef<Point> rows, Value block) {
  auto emitWhole = [&] {
    TileEmitter(builder, nest, tiling, operands, rows, block).emit();
  };
  Size length = tiling.laneLoop ? nest.sizes[*tiling.laneLoop] : 1;
  if (length.isStatic() || length.getFactor() >= tiling.lanes)
    return emitWhole();
  Value count = builder.size(length);
  builder.when(
      builder.isLess(count, builder.size(tiling.lanes)),
      [&] {
        TileEmitter(builder, nest, tiling, operands, rows, block, count).emit();
      },
      emitWhole);
}

Value qtensor::emitReductionStep(IndexBuilder &builder, const LoopNest &nest,
                                 const Tiling &tiling,
                                 const TileOperands &operands,
                                 const Point &point, Value sums,
                                 Value activeLanes) {
  return TileEmitter(builder, nest, tiling, operands, point, /*block=*/{},
                     activeLanes)
      .emitStep({sums})
      .front();
}

EarlyLoads qtensor::emitEarlyLoads(IndexBuilder &builder, const LoopNest &nest,
                                   const Tiling &tiling,
                                   const TileOperands &operands,
                                   ArrayRef<Point> rows,
                                   ArrayRef<unsigned> accesses) {
  return TileEmitter(builder, nest, tiling, operands, rows, /*block=*/{})
      .loadEarly(accesses);
}

void qtensor::emitEpilogue(IndexBuilder &builder, const LoopNest &nest,
                           const Tiling &tiling, const TileOperands &operands,
                           ArrayRef<Point> rows, ArrayRef<Value> sums,
                           const EarlyLoads &loaded) {
  TileEmitter(builder, nest, tiling, operands, rows, /*block=*/{})
      .emitAfterSums(sums, loaded);
}
