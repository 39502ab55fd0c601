//===- TileEmitter.cpp - Emit the code of one register tile ---------------===//

#include "../Combiner.h"
#include "RegisterTile.h"

using namespace mlir;
using namespace mlir::qtensor;

/// The innermost loop of a plain reduction is unrolled up to this size.
constexpr int64_t kMaxUnrolledTaps = 7;

RowVectors RegisterTile::emitReduction(const Expression &reduction,
                                       MicroKernel microKernel) {
  RowVectors first;
  for (size_t row : llvm::seq(memory.getNumRows()))
    first.push_back(evaluate(reduction.operands.back(), {row}));
  const Expression *nested = reduction.findNested();
  if (microKernel && !nested)
    return microKernel(memory, first);

  SmallVector<unsigned> all = llvm::to_vector(nest.getReductionLoops());
  ArrayRef<unsigned> loops = &reduction == nest.value.findReduction()
                                 ? ArrayRef(all).drop_back(nest.numNestedLoops)
                                 : ArrayRef(all).take_back(nest.numNestedLoops);
  bool endsShort = !nested && !loops.empty() && nest.sizes.back().isStatic() &&
                   nest.sizes.back().getStatic() <= kMaxUnrolledTaps;
  auto step = [&](const RowVectors &sums) {
    if (nested)
      reduced = emitReduction(*nested, microKernel);
    return emitStep(reduction, sums);
  };
  return memory.emitLoops(loops, first, step,
                          tiling.unrollsReduction ? loops.size()
                                                  : size_t{endsShort});
}

RowVectors RegisterTile::emitStep(const Expression &reduction,
                                  const RowVectors &sums) {
  RowVectors next;
  for (auto [row, sum] : llvm::enumerate(sums)) {
    SmallVector<Value> arguments;
    for (const Expression &input : llvm::drop_end(reduction.operands))
      arguments.push_back(evaluate(input, {row}));
    arguments.push_back(sum);
    next.push_back(applyBody(reduction, {row}, arguments));
  }
  return next;
}

void RegisterTile::emit(MicroKernel microKernel) {
  if (const Expression *reduction = nest.value.findReduction())
    reduced = emitReduction(*reduction, microKernel);
  emitStores();
}

EarlyLoads RegisterTile::loadEarly(ArrayRef<unsigned> accesses) {
  for (unsigned access : accesses)
    for (size_t row : llvm::seq(memory.getNumRows()))
      loaded[{access, row}] = memory.load(operands.accesses[access], row);
  return loaded;
}

void RegisterTile::emitAfterSums(ArrayRef<Value> sums,
                                 const EarlyLoads &early) {
  loaded = early;
  const Expression &reduction = *nest.value.findReduction();
  const Expression &first = reduction.operands.back();
  for (auto [row, sum] : llvm::enumerate(sums))
    reduced.push_back(emitCombine(b, findCombiner(reduction.op), sum,
                                  evaluate(first, {row})));
  emitStores();
}

void RegisterTile::emitStores() {
  // With no store between them, the rows can share the epilogue's loads.
  RowVectors results;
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
                       ArrayRef<Point> rows, Value block,
                       MicroKernel microKernel) {
  auto emitWhole = [&] {
    RegisterTile(builder, nest, tiling, operands, rows, block)
        .emit(microKernel);
  };
  Size length = tiling.laneLoop ? nest.sizes[*tiling.laneLoop] : 1;
  if (length.isStatic() || length.getFactor() >= tiling.lanes)
    return emitWhole();
  Value count = builder.size(length);
  builder.when(
      builder.isLess(count, builder.size(tiling.lanes)),
      [&] {
        RegisterTile(builder, nest, tiling, operands, rows, block, count)
            .emit(microKernel);
      },
      emitWhole);
}

Value qtensor::emitReductionStep(IndexBuilder &builder, const LoopNest &nest,
                                 const Tiling &tiling,
                                 const TileOperands &operands,
                                 const Point &point, Value sums,
                                 Value activeLanes) {
  return RegisterTile(builder, nest, tiling, operands, point, /*block=*/{},
                      activeLanes)
      .emitStep(*nest.value.findReduction(), {sums})
      .front();
}

EarlyLoads qtensor::emitEarlyLoads(IndexBuilder &builder, const LoopNest &nest,
                                   const Tiling &tiling,
                                   const TileOperands &operands,
                                   ArrayRef<Point> rows,
                                   ArrayRef<unsigned> accesses) {
  return RegisterTile(builder, nest, tiling, operands, rows, /*block=*/{})
      .loadEarly(accesses);
}

void qtensor::emitEpilogue(IndexBuilder &builder, const LoopNest &nest,
                           const Tiling &tiling, const TileOperands &operands,
                           ArrayRef<Point> rows, ArrayRef<Value> sums,
                           const EarlyLoads &loaded, Value block) {
  RegisterTile(builder, nest, tiling, operands, rows, block)
      .emitAfterSums(sums, loaded);
}
