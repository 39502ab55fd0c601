//===- EmittedFloat.h - A float whose arithmetic emits IR -------*- C++ -*-===//

#ifndef QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_EMITTEDFLOAT_H
#define QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_EMITTEDFLOAT_H

#include "LinalgBuilder.h"
#include "qtensor/Support/FloatFunctions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::qtensor {

/// The `F` of FloatFunctions.h for lowerings, of either width.
class EmittedFloat {
  using F = EmittedFloat;
  using Predicate = arith::CmpFPredicate;

public:
  struct Mask {
    Value isSet;
  };

  EmittedFloat(LinalgBuilder &builder, Value value)
      : builder(&builder), value(value) {}

  Value getValue() const { return value; }
  F constant(double number) const {
    return {*builder, builder->emitScalar(value.getType(), number)};
  }

  F operator-() const { return emit<arith::NegFOp>(value); }

#define QTENSOR_ARITHMETIC(SIGN, OP)                                           \
  friend F operator SIGN(F a, F b) { return a.emit<OP>(a.value, b.value); }    \
  friend F operator SIGN(F a, double b) { return a SIGN a.constant(b); }       \
  friend F operator SIGN(double a, F b) { return b.constant(a) SIGN b; }
  QTENSOR_ARITHMETIC(+, arith::AddFOp)
  QTENSOR_ARITHMETIC(-, arith::SubFOp)
  QTENSOR_ARITHMETIC(*, arith::MulFOp)
  QTENSOR_ARITHMETIC(/, arith::DivFOp)
#undef QTENSOR_ARITHMETIC

#define QTENSOR_COMPARISON(SIGN, PREDICATE)                                    \
  Mask operator SIGN(F other) const {                                          \
    return {emit<arith::CmpFOp>(PREDICATE, value, other.value).value};         \
  }                                                                            \
  Mask operator SIGN(double other) const { return *this SIGN constant(other); }
  QTENSOR_COMPARISON(<, Predicate::OLT)
  QTENSOR_COMPARISON(>, Predicate::OGT)
  QTENSOR_COMPARISON(<=, Predicate::OLE)
  QTENSOR_COMPARISON(>=, Predicate::OGE)
  QTENSOR_COMPARISON(==, Predicate::OEQ)
  QTENSOR_COMPARISON(!=, Predicate::UNE)
#undef QTENSOR_COMPARISON

  friend F select(Mask mask, F ifSet, F ifClear) {
    return ifSet.emit<arith::SelectOp>(mask.isSet, ifSet.value, ifClear.value);
  }
  friend F fma(F a, F b, F c) {
    return a.emit<math::FmaOp>(a.value, b.value, c.value);
  }
  friend F abs(F x) { return x.emit<math::AbsFOp>(x.value); }
  friend F copysign(F x, F sign) {
    return x.emit<math::CopySignOp>(x.value, sign.value);
  }
  friend F sqrt(F x) { return x.emit<math::SqrtOp>(x.value); }
  friend F roundEven(F x) { return x.emit<math::RoundEvenOp>(x.value); }

  friend F widen(F x) {
    return x.emit<arith::ExtFOp>(x.builder->getF64Type(), x.value);
  }
  friend F narrow(F x) {
    return x.emit<arith::TruncFOp>(x.builder->getF32Type(), x.value);
  }

  friend F shiftIntoExponent(F x) {
    return x.asBits().withBits<arith::ShLIOp>(kFractionBits).asFloat();
  }
  friend F exponentOf(F x) {
    F field = abs(x).asBits().withBits<arith::ShRUIOp>(kFractionBits);
    return x.emit<arith::SIToFPOp>(x.value.getType(),
                                   field.withBits<arith::SubIOp>(kBias).value);
  }
  friend F mantissaOf(F x) {
    return x.asBits()
        .withBits<arith::AndIOp>((1 << kFractionBits) - 1)
        .withBits<arith::OrIOp>(kBias << kFractionBits)
        .asFloat();
  }

  F round(Rounding rounding) const {
    switch (rounding) {
    case Rounding::NearestEven:
      return roundEven(*this);
    case Rounding::Floor:
      return functions::floor(*this);
    case Rounding::Ceil:
      return functions::ceil(*this);
    case Rounding::Trunc:
      return functions::trunc(*this);
    }
    llvm_unreachable("unknown rounding");
  }

private:
  static constexpr int32_t kBias = 127;
  static constexpr int32_t kFractionBits = 23;

  template <typename OpTy, typename... Args>
  F emit(Args... arguments) const {
    return {*builder, OpTy::create(*builder, arguments...)};
  }
  F asBits() const {
    return emit<arith::BitcastOp>(builder->getI32Type(), value);
  }
  F asFloat() const {
    return emit<arith::BitcastOp>(builder->getF32Type(), value);
  }
  template <typename OpTy>
  F withBits(int32_t operand) const {
    return emit<OpTy>(value, builder->emitScalar(value.getType(), operand));
  }

  LinalgBuilder *builder;
  Value value;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_EMITTEDFLOAT_H
