//===- Real.h - Formulas over tensors, as one writes them -------*- C++ -*-===//

#ifndef QTENSOR_IMPORT_BUILDER_REAL_H
#define QTENSOR_IMPORT_BUILDER_REAL_H

#include "qtensor/Import/Builder/Emitter.h"

namespace mlir::qtensor {

/// A tensor with operators that emit ops. A front end drops its eps first, so
/// that the parts of a formula never conflict.
struct Real {
  Emitter *emitter = nullptr;
  Value value;

  Real with(Value other) const { return {emitter, other}; }
  Real with(double number) const { return with(emitter->scalar(number)); }

  Real apply(Function function) const {
    return with(emitter->apply(function, value));
  }
  Real round(Rounding rounding) const {
    return with(emitter->round(rounding, value));
  }
  Real clamp(std::optional<double> min, std::optional<double> max) const {
    return with(emitter->clamp(value, min, max));
  }
  Real pow(Real y) const { return with(emitter->pow(value, y.value)); }
  Real abs() const { return with(emitter->abs(value)); }
  Real isNaN() const {
    return with(emitter->compare(Relation::NotEqual, value, value));
  }
  /// On booleans this is "or".
  Real max(Real y) const { return with(emitter->maximum(value, y.value)); }
  Real min(Real y) const { return with(emitter->minimum(value, y.value)); }
  /// Takes this tensor as the condition.
  Real select(Real ifTrue, Real ifFalse) const {
    return with(emitter->select(value, ifTrue.value, ifFalse.value));
  }

  Real operator+(Real y) const { return with(emitter->add(value, y.value)); }
  Real operator-(Real y) const { return with(emitter->sub(value, y.value)); }
  Real operator*(Real y) const { return with(emitter->mul(value, y.value)); }
  Real operator/(Real y) const { return with(emitter->div(value, y.value)); }
  Real operator>(Real y) const {
    return with(emitter->compare(Relation::Greater, value, y.value));
  }
  Real operator==(Real y) const {
    return with(emitter->compare(Relation::Equal, value, y.value));
  }

  Real operator-() const { return *this * -1; }
  Real operator+(double y) const { return *this + with(y); }
  Real operator-(double y) const { return *this + -y; }
  Real operator*(double y) const { return y == 1 ? *this : *this * with(y); }
  Real operator/(double y) const { return y == 1 ? *this : *this / with(y); }
  Real operator>(double y) const { return *this > with(y); }
  Real operator<(double y) const { return with(y) > *this; }
  Real operator==(double y) const { return *this == with(y); }
  friend Real operator-(double x, Real y) { return -y + x; }
  friend Real operator/(double x, Real y) { return y.with(x) / y; }
};

} // namespace mlir::qtensor

#endif // QTENSOR_IMPORT_BUILDER_REAL_H
