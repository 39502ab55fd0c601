//===- TileValues.cpp - Elementwise code and gathers in a tile ------------===//

#include "RegisterTile.h"
#include "Shuffles.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::qtensor;

/// `scalar` is a constant from outside the kernel's loops.
Value RegisterTile::splat(RowSpan span, Value scalar) {
  return b.createOrFold<vector::BroadcastOp>(
      getType(span, scalar.getType()),
      b.clone(*scalar.getDefiningOp())->getResult(0));
}

Value RegisterTile::join(RowSpan span, function_ref<Value(size_t)> getRow) {
  return joinVectors(
      b, llvm::map_to_vector(
             llvm::seq<size_t>(span.first, span.first + span.count), getRow));
}

Value RegisterTile::takeRow(Value joined, RowSpan span, size_t row) {
  return takeLanes(b, joined,
                   static_cast<int64_t>(row - span.first) * tiling.lanes,
                   tiling.lanes);
}

bool RegisterTile::isPermutedTable(const Access &read) const {
  // Fewer lanes take less time to load one by one.
  constexpr int64_t kMinLanes = 16;
  return tiling.laneLoop &&
         tiling.lanes * std::min(tiling.rows, tiling.joinedRows) >= kMinLanes &&
         nest.isScattered(read, *tiling.laneLoop) &&
         !read.dependsOn(*tiling.laneLoop) &&
         read.storageType.isSignlessInteger(8) &&
         read.elementType == read.storageType && read.computed->stride == 1 &&
         read.computed->size.isStatic() &&
         read.computed->size.getStatic() <= tiling.permutedTableBytes;
}

Value RegisterTile::lookUp(unsigned access, size_t row, Value positions) {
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
Value RegisterTile::gather(unsigned access, size_t row, Value positions) {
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

Value RegisterTile::gatherAll(unsigned access, RowSpan span, Value positions) {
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
Value RegisterTile::applyBody(const Expression &expression, RowSpan span,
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
    RowVectors inputs = llvm::map_to_vector(inner.getOperands(), getVector);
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
Value RegisterTile::evaluate(const Expression &expression, RowSpan span) {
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
