//===- Sorts.cpp - Lower argsort ------------------------------------------===//
//
// Heapsort needs no memory but its result, and no more than `count` slots of
// that. So one algorithm serves a whole sort and the top five of a vocabulary.
//
//===----------------------------------------------------------------------===//

#include "Lines.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// Emits operations on the heap of one line. Its root is the position that
/// comes last in the sorted order.
class HeapBuilder {
public:
  HeapBuilder(LinalgBuilder &b, ArgsortOp op, Value keys, const Line &line)
      : b(b), op(op), keys(keys), line(line) {}

  /// Returns `heap` with the first `count` of `size` positions, in order.
  Value sort(Value heap, Value count, Value size);

private:
  Value constant(int64_t value) {
    return b.create<arith::ConstantIndexOp>(value);
  }
  Value read(Value heap, Value slot) {
    return arith::IndexCastUIOp::create(b, b.getIndexType(),
                                        line.read(heap, slot));
  }
  Value write(Value heap, Value slot, Value position) {
    Type element = cast<ShapedType>(heap.getType()).getElementType();
    return line.write(heap, slot,
                      arith::IndexCastOp::create(b, element, position));
  }
  Value isLess(Value lhs, Value rhs) {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::slt, lhs, rhs);
  }

  Value emitKey(Value position);
  Value precedes(Value first, Value second);
  Value siftDown(Value heap, Value hole, Value end, Value position);

  LinalgBuilder &b;
  ArgsortOp op;
  Value keys;
  const Line &line;
};
} // namespace

/// Returns a signed integer that sorts as the element at `position` does.
Value HeapBuilder::emitKey(Value position) {
  QTensorType type = op.getInput().getType();
  Value x = line.read(keys, position);
  if (type.hasCodes())
    return b.emitCodeCast(x, type, b.getWorkingType(type));
  // A float's bits are a sign and a magnitude.
  Type i32 = b.getI32Type();
  Value zero = b.emitScalar(i32, 0), greatest = b.emitScalar(i32, INT32_MAX);
  Value bits = arith::BitcastOp::create(b, i32, x);
  Value magnitude = arith::AndIOp::create(b, bits, greatest);
  Value negated = arith::SubIOp::create(b, zero, magnitude);
  Value key =
      arith::SelectOp::create(b, isLess(bits, zero), negated, magnitude);
  Value isNaN = arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, x, x);
  return arith::SelectOp::create(b, isNaN, greatest, key);
}

/// Positions break ties, which makes the sort stable.
Value HeapBuilder::precedes(Value first, Value second) {
  Value lhs = emitKey(first), rhs = emitKey(second);
  if (op.getDescending())
    std::swap(lhs, rhs);
  Value isTie = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, lhs, rhs);
  Value isEarlier = isLess(first, second);
  return arith::SelectOp::create(b, isTie, isEarlier, isLess(lhs, rhs));
}

/// Puts `position` into `hole`, or further down among the slots before `end`.
Value HeapBuilder::siftDown(Value heap, Value hole, Value end, Value position) {
  Type index = b.getIndexType();
  Value one = constant(1), last = arith::SubIOp::create(b, end, one);
  auto loop = scf::WhileOp::create(
      b, TypeRange{heap.getType(), index, index, index}, ValueRange{heap, hole},
      /*beforeBuilder=*/nullptr, /*afterBuilder=*/nullptr);
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBeforeBody());
    heap = loop.getBeforeArguments()[0];
    hole = loop.getBeforeArguments()[1];
    Value child =
        arith::AddIOp::create(b, arith::AddIOp::create(b, hole, hole), one);
    // The last slot stands in for a child that is missing.
    Value left = arith::MinSIOp::create(b, child, last);
    Value right =
        arith::MinSIOp::create(b, arith::AddIOp::create(b, child, one), last);
    Value inLeft = read(heap, left), inRight = read(heap, right);
    Value goesRight = precedes(inLeft, inRight);
    Value slot = arith::SelectOp::create(b, goesRight, right, left);
    Value later = arith::SelectOp::create(b, goesRight, inRight, inLeft);
    Value hasChild = isLess(child, end);
    scf::ConditionOp::create(
        b, arith::AndIOp::create(b, hasChild, precedes(position, later)),
        ValueRange{heap, hole, slot, later});

    b.setInsertionPointToStart(loop.getAfterBody());
    ValueRange passed = loop.getAfterArguments();
    scf::YieldOp::create(
        b, ValueRange{write(passed[0], passed[1], passed[3]), passed[2]});
  }
  return write(loop.getResult(0), loop.getResult(1), position);
}

Value HeapBuilder::sort(Value heap, Value count, Value size) {
  Value zero = constant(0), one = constant(1);
  auto repeat = [&](Value begin, Value end,
                    function_ref<Value(Value, Value)> step) {
    heap = emitCountingLoop(
        b, begin, end, heap, [&](Value index, ValueRange carried) {
          return SmallVector<Value>{step(index, carried[0])};
        });
  };
  // The first positions fill the heap, from its leaves up.
  Value last = arith::SubIOp::create(b, count, one);
  repeat(zero, count, [&](Value done, Value own) {
    Value slot = arith::SubIOp::create(b, last, done);
    return siftDown(write(own, slot, slot), slot, count, slot);
  });
  // Each other position takes the place of the root, if it comes before that.
  if (op.getType().getSizes() != op.getInput().getType().getSizes())
    repeat(count, size, [&](Value position, Value own) {
      auto branch = scf::IfOp::create(b, own.getType(),
                                      precedes(position, read(own, zero)),
                                      /*withElseRegion=*/true);
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(branch.thenBlock());
      scf::YieldOp::create(b, siftDown(own, zero, count, position));
      b.setInsertionPointToStart(branch.elseBlock());
      scf::YieldOp::create(b, own);
      return branch.getResult(0);
    });
  // The root moves behind the heap, which shrinks.
  repeat(one, count, [&](Value done, Value own) {
    Value end = arith::SubIOp::create(b, count, done);
    Value displaced = read(own, end);
    return siftDown(write(own, end, read(own, zero)), zero, end, displaced);
  });
  return heap;
}

static Value lowerArgsort(LinalgBuilder &b, ArgsortOp op,
                          ArgsortOp::Adaptor adaptor) {
  SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
      b, b.getLoc(),
      b.emitSizes(
          {op.getCount(), op.getInput().getType().getSize(op.getAxis())}));
  return Line::updateEach(b, b.emitEmptyResult(), op.getType(), op.getAxis(),
                          [&](const Line &line, Value heap) {
                            return HeapBuilder(b, op, adaptor.getInput(), line)
                                .sort(heap, sizes[0], sizes[1]);
                          });
}

void qtensor::populateSortPatterns(const TypeConverter &converter,
                                   RewritePatternSet &patterns) {
  patterns.add<LowerOp<ArgsortOp, lowerArgsort>>(converter,
                                                 patterns.getContext());
}
