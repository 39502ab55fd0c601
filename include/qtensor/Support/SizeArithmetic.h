//===- SizeArithmetic.h - Compute a size as an index ------------*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_SIZEARITHMETIC_H
#define QTENSOR_SUPPORT_SIZEARITHMETIC_H

#include "qtensor/Support/Size.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::qtensor {

/// Emits `size`, from the base symbols that `getSymbol` gives. No quotient may
/// be negative, which the least sizes of a function see to.
inline Value emitIndex(
    ImplicitLocOpBuilder &builder, Size size,
    function_ref<Value(Symbol)> getSymbol,
    arith::IntegerOverflowFlags flags = arith::IntegerOverflowFlags::none) {
  auto emit = [&](Size part) {
    return emitIndex(builder, part, getSymbol, flags);
  };
  Value product = builder.create<arith::ConstantIndexOp>(size.getFactor());
  for (Symbol symbol : size.getSymbols()) {
    Value value = symbol.isDerived() ? emit(0) : getSymbol(symbol);
    for (Size term : symbol.getTerms())
      value = builder.createOrFold<arith::AddIOp>(emit(term), value, flags);
    if (symbol.getDivisor() != 1)
      value = arith::DivUIOp::create(builder, value, emit(symbol.getDivisor()));
    product = builder.createOrFold<arith::MulIOp>(value, product, flags);
  }
  return product;
}

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_SIZEARITHMETIC_H
