//===- IndexBuilder.h - Index arithmetic and loops in a kernel --*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_INDEXBUILDER_H
#define QTENSOR_LIB_CODEGEN_TILES_INDEXBUILDER_H

#include "qtensor/Support/SizeArithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::qtensor {

/// Builds arithmetic on indices, which are never negative, and loops over them.
class IndexBuilder : public ImplicitLocOpBuilder {
public:
  IndexBuilder(Location loc, Block *block, DenseMap<Symbol, Value> symbols)
      : ImplicitLocOpBuilder(loc, block, block->end()),
        symbols(std::move(symbols)) {}

  /// Tells LLVM that no sum or product overflows. With indices narrower than
  /// pointers, it can then move constants into the addresses.
  void promiseNoOverflow() { flags = arith::IntegerOverflowFlags::nsw; }

  Value size(Size size) {
    return emitIndex(
        *this, size, [&](Symbol symbol) { return symbols.at(symbol); }, flags);
  }
  /// Gives a value to a symbol of the kernel's own.
  void define(Symbol symbol, Value value) { symbols[symbol] = value; }

  Value add(Value a, Value b) {
    return createOrFold<arith::AddIOp>(a, b, flags);
  }
  Value sub(Value a, Value b) { return createOrFold<arith::SubIOp>(a, b); }
  Value mul(Value a, Value b) {
    return createOrFold<arith::MulIOp>(a, b, flags);
  }
  Value div(Value a, Value b) { return createOrFold<arith::DivUIOp>(a, b); }
  Value rem(Value a, Value b) { return createOrFold<arith::RemUIOp>(a, b); }
  Value min(Value a, Value b) { return createOrFold<arith::MinUIOp>(a, b); }
  Value max(Value a, Value b) { return createOrFold<arith::MaxUIOp>(a, b); }

  Value select(Value condition, Value a, Value b) {
    return createOrFold<arith::SelectOp>(condition, a, b);
  }
  Value isLess(Value a, Value b) {
    return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, a, b);
  }

  void when(Value condition, function_ref<void()> body) {
    auto op = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
    InsertionGuard guard(*this);
    setInsertionPointToStart(op.thenBlock());
    body();
  }

  void when(Value condition, function_ref<void()> body,
            function_ref<void()> otherwise) {
    auto op = scf::IfOp::create(*this, condition, /*withElseRegion=*/true);
    InsertionGuard guard(*this);
    setInsertionPointToStart(op.thenBlock());
    body();
    setInsertionPointToStart(op.elseBlock());
    otherwise();
  }

  void loop(Value begin, Value end, function_ref<void(Value index)> body) {
    loopBy(begin, end, size(1), body);
  }

  void loopBy(Value begin, Value end, Value step,
              function_ref<void(Value index)> body) {
    auto op = scf::ForOp::create(*this, begin, end, step);
    InsertionGuard guard(*this);
    setInsertionPointToStart(op.getBody());
    body(op.getInductionVar());
  }

  /// Emits a loop that carries values, and returns their last ones.
  SmallVector<Value>
  loop(Value begin, Value end, ValueRange carried,
       function_ref<SmallVector<Value>(Value index, ValueRange carried)> body) {
    // LLVM's passes, as they are run here, would keep a loop of one round.
    if (isZeroInteger(begin) && isOneInteger(end))
      return body(begin, carried);
    auto op = scf::ForOp::create(*this, begin, end, size(1), carried);
    InsertionGuard guard(*this);
    setInsertionPointToStart(op.getBody());
    SmallVector<Value> next =
        body(op.getInductionVar(), op.getRegionIterArgs());
    // A loop that carries nothing has its terminator already.
    if (!carried.empty())
      scf::YieldOp::create(*this, next);
    return op.getResults();
  }

private:
  DenseMap<Symbol, Value> symbols;
  arith::IntegerOverflowFlags flags = arith::IntegerOverflowFlags::none;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_INDEXBUILDER_H
