//===- TileDots.cpp - A reduction on dot instructions ---------------------===//

#include "RegisterTile.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Drops the last lanes of `vector`, or repeats its last lane.
Value RegisterTile::resize(Value vector, int64_t lanes) {
  int64_t last = cast<VectorType>(vector.getType()).getNumElements() - 1;
  SmallVector<int64_t> mask = llvm::map_to_vector(
      llvm::seq(lanes), [&](int64_t lane) { return std::min(lane, last); });
  return b.createOrFold<vector::ShuffleOp>(vector, vector, mask);
}

/// Emits `count` steps that follow one another in both factors.
RowVectors RegisterTile::emitDotSteps(const DotPlan &dot, int64_t count,
                                      Value weights, Value weightsAddress,
                                      Value activationOffset,
                                      const RowVectors &sums) {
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

  RowVectors next;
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

RowVectors RegisterTile::emitExtraSteps(const DotPlan &dot,
                                        const RowVectors &sums) {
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

RowVectors RegisterTile::emitDots(const DotPlan &dot, const RowVectors &first) {
  auto resizeAll = [&](const RowVectors &rows, int64_t lanes) {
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
  auto emitRun = [&](const RowVectors &sums) {
    return b.loop(b.size(0), b.size(dot.numSteps / count), sums, emitGroup);
  };
  RowVectors sums =
      emitLoops(dot.tapLoops, resizeAll(first, tiling.paddedLanes),
                /*unrollLast=*/false, emitRun);
  if (operands.extraSteps)
    sums = emitExtraSteps(dot, sums);
  return resizeAll(sums, tiling.lanes);
}
