//===- TileEmitter.cpp - Emit the code of one register tile ---------------===//
//
// Each row is emitted by itself. What rows share, such as a vector of weights,
// comes out as equal ops, which CSE then merges.
//
//===----------------------------------------------------------------------===//

#include "TileEmitter.h"
#include "Combiner.h"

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
  bool isPermutedTable(const Access &read) const;
  Value lookUp(unsigned access, size_t row, Value positions);
  Value gather(unsigned access, size_t row, Value positions);

  void emitStores();

  Value applyBody(const Expression &expression, size_t row,
                  ArrayRef<Value> arguments);
  Value evaluate(const Expression &expression, size_t row);

  Rows emitLoops(ArrayRef<unsigned> loops, const Rows &sums, bool unrollLast,
                 function_ref<Rows(const Rows &)> body);
  Rows emitReduction(const Expression &reduction);
  Rows emitDots(const DotPlan &dot, const Rows &first);
  Rows emitDotStep(const DotPlan &dot, Value weights, Value weightsAddress,
                   Value activationOffset, const Rows &sums);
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

bool TileEmitter::isPermutedTable(const Access &read) const {
  return tiling.laneLoop && nest.isScattered(read, *tiling.laneLoop) &&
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
  VectorType words = memory.getVectorType(b.getI32Type());
  if (unsigned width = getElementTypeOrSelf(positions).getIntOrFloatBitWidth();
      width < 32)
    positions = arith::ExtUIOp::create(b, words, positions);
  else if (width > 32)
    positions = arith::TruncIOp::create(b, words, positions);
  return exec::LookupOp::create(b, memory.getVectorType(b.getI8Type()), table,
                                positions);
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

/// Emits the body of an op with vectors in place of its scalars.
Value TileEmitter::applyBody(const Expression &expression, size_t row,
                             ArrayRef<Value> arguments) {
  linalg::LinalgOp op = expression.op;
  IRMapping vectors;
  vectors.map(op.getBlock()->getArguments(), arguments);
  auto getVector = [&](Value scalar) {
    if (vectors.contains(scalar))
      return vectors.lookup(scalar);
    return memory.splat(b.clone(*scalar.getDefiningOp())->getResult(0));
  };
  for (Operation &inner : op.getBlock()->without_terminator()) {
    Value scalar = inner.getResult(0);
    if (matchPattern(&inner, m_Constant()) || scalar.getType().isIndex())
      continue;
    if (auto read = expression.gathers.find(&inner);
        read != expression.gathers.end()) {
      const auto &computed = nest.accesses[read->second].computed;
      vectors.map(scalar,
                  gather(read->second, row,
                         computed ? getVector(computed->position) : Value()));
      continue;
    }
    Rows inputs = llvm::map_to_vector(inner.getOperands(), getVector);
    Operation *copy = b.clone(inner);
    copy->setOperands(inputs);
    Value result = copy->getResult(0);
    result.setType(memory.getVectorType(result.getType()));
    // LLVM must not take its own liberties with a sum that has partial sums.
    if (auto sum = dyn_cast<arith::AddFOp>(copy))
      sum.setFastmath(arith::FastMathFlags::none);
    vectors.map(scalar, result);
  }
  return getVector(op.getBlock()->getTerminator()->getOperand(0));
}

/// Returns null for an operand that nothing reads.
Value TileEmitter::evaluate(const Expression &expression, size_t row) {
  if (expression.access) {
    Value early = loaded.lookup({*expression.access, row});
    return early ? early
                 : memory.load(operands.accesses[*expression.access], row);
  }
  if (expression.scalar)
    return memory.splat(
        b.clone(*expression.scalar.getDefiningOp())->getResult(0));
  if (!expression.op)
    return {};
  if (expression.isReduction())
    return reduced[row];
  return applyBody(
      expression, row,
      llvm::map_to_vector(expression.operands, [&](const Expression &operand) {
        return evaluate(operand, row);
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

Rows TileEmitter::emitDotStep(const DotPlan &dot, Value weights,
                              Value weightsAddress, Value activationOffset,
                              const Rows &sums) {
  int64_t depth = dot.getDepth();
  auto factorsType =
      VectorType::get({tiling.paddedLanes * depth}, dot.factorType);
  // Weights stay narrow in memory, since each is loaded once for many rows.
  Value rhs = vector::LoadOp::create(
      b, factorsType.clone(getElementTypeOrSelf(weights)), weights,
      weightsAddress);
  if (rhs.getType() != factorsType)
    rhs = arith::ExtSIOp::create(b, factorsType, rhs);

  const Operand &activation = operands.accesses[dot.activation];
  Rows next;
  for (auto [row, sum] : llvm::enumerate(sums)) {
    Value adjacent = vector::LoadOp::create(
        b, VectorType::get({depth}, dot.factorType), activation.memory,
        memory.getAddress(activation, row, {activationOffset}));
    Value lane = vector::BitCastOp::create(
        b, VectorType::get({1}, b.getI32Type()), adjacent);
    Value lhs = vector::BitCastOp::create(
        b, factorsType,
        vector::BroadcastOp::create(b, sum.getType(),
                                    vector::ExtractOp::create(b, lane, 0)));
    next.push_back(exec::DotOp::create(b, lhs, rhs, sum, dot.splitsPairs));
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
    return emitDotStep(dot, extra.weights, address, offset, carried);
  });
}

Rows TileEmitter::emitDots(const DotPlan &dot, const Rows &first) {
  auto resizeAll = [&](const Rows &rows, int64_t lanes) {
    return llvm::map_to_vector(rows,
                               [&](Value row) { return resize(row, lanes); });
  };
  const Operand &weights = operands.accesses[dot.weights];
  auto emitStep = [&](Value step, ValueRange carried) {
    Value address = memory.getAddress(weights, 0, {step},
                                      tiling.paddedLanes * dot.getDepth());
    return emitDotStep(dot, weights.memory, address,
                       b.mul(step, b.size(dot.getDepth())), carried);
  };
  // Steps are not unrolled. LLVM would regroup the additions of neighbouring
  // ones, for which a full tile has no registers to spare.
  auto emitRun = [&](const Rows &sums) {
    return b.loop(b.size(0), b.size(dot.numSteps), sums, emitStep);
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
    first.push_back(evaluate(reduction.operands.back(), row));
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
      arguments.push_back(evaluate(input, row));
    arguments.push_back(sum);
    next.push_back(applyBody(reduction, row, arguments));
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
    reduced.push_back(
        emitCombine(b, findCombiner(reduction.op), sum, evaluate(first, row)));
  emitStores();
}

void TileEmitter::emitStores() {
  // With no store between them, the rows can share the epilogue's loads.
  Rows results;
  for (size_t row : llvm::seq(memory.getNumRows()))
    results.push_back(evaluate(nest.value, row));
  for (auto [row, result] : llvm::enumerate(results))
    memory.store(result, operands.accesses.front(), row);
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
