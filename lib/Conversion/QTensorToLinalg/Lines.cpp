//===- Lines.cpp - Loops along one axis of a tensor -----------------------===//

#include "Lines.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qtensor;

Line::Line(LinalgBuilder &b, int64_t rank, int64_t axis)
    : b(b), axis(axis), zero(b.create<arith::ConstantIndexOp>(0)),
      position(rank, zero) {}

SmallVector<Value> Line::getIndices(Value tensor, Value index) const {
  SmallVector<Value> indices = position;
  indices[axis] = index;
  for (auto [own, size] :
       llvm::zip_equal(indices, cast<ShapedType>(tensor.getType()).getShape()))
    own = size == 1 ? zero : own;
  return indices;
}

Value Line::read(Value tensor, Value index) const {
  return tensor::ExtractOp::create(b, tensor, getIndices(tensor, index));
}

Value Line::write(Value tensor, Value index, Value element) const {
  return tensor::InsertOp::create(b, element, tensor,
                                  getIndices(tensor, index));
}

Value Line::updateEach(LinalgBuilder &b, Value tensor, QTensorType type,
                       int64_t axis,
                       function_ref<Value(const Line &, Value)> update) {
  Line line(b, type.getRank(), axis);
  auto toValue = [&](Size size) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), b.emitSize(size));
  };
  SmallVector<int64_t> others;
  SmallVector<Value> ends;
  for (int64_t other : llvm::seq(type.getRank())) {
    if (other == axis || type.getSize(other) == 1)
      continue;
    others.push_back(other);
    ends.push_back(toValue(type.getSize(other)));
  }
  // A single line has a loop too, which holds all of the op together.
  Value one = toValue(1);
  if (ends.empty())
    ends.push_back(one);
  auto emitBody = [&](OpBuilder &nested, Location, ValueRange indices,
                      ValueRange carried) -> scf::ValueVector {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(nested.getInsertionBlock());
    for (auto [other, index] : llvm::zip(others, indices))
      line.position[other] = index;
    return {update(line, carried.front())};
  };
  return scf::buildLoopNest(
             b, b.getLoc(), SmallVector<Value>(ends.size(), line.zero), ends,
             SmallVector<Value>(ends.size(), one), tensor, emitBody)
      .results.front();
}

Value qtensor::emitCountingLoop(
    LinalgBuilder &b, OpFoldResult begin, OpFoldResult end, ValueRange initial,
    function_ref<SmallVector<Value>(Value index, ValueRange carried)> body) {
  SmallVector<Value> bounds = getValueOrCreateConstantIndexOp(
      b, b.getLoc(), {begin, end, b.getIndexAttr(1)});
  auto loop = scf::ForOp::create(b, bounds[0], bounds[1], bounds[2], initial);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(b,
                       body(loop.getInductionVar(), loop.getRegionIterArgs()));
  return loop.getResult(0);
}
