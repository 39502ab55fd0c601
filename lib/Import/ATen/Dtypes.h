//===- Dtypes.h - PyTorch's dtypes, over reals ------------------*- C++ -*-===//
//
// A tensor of any dtype is imported as reals. An integer one is a tensor of
// whole numbers, which the eps laws then take to integer code.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_IMPORT_ATEN_DTYPES_H
#define QTENSOR_LIB_IMPORT_ATEN_DTYPES_H

#include "qtensor/Import/Builder/Emitter.h"
#include "qtensor/Import/Node.h"

namespace mlir::qtensor::aten {

/// A tensor, or a number, with its dtype.
struct Typed {
  Value value;
  Dtype dtype = Dtype::Float32;
};

inline bool isQuantized(Dtype dtype) {
  return dtype == Dtype::QInt8 || dtype == Dtype::QUInt8;
}

inline bool isHalf(Dtype dtype) {
  return dtype == Dtype::Float16 || dtype == Dtype::BFloat16;
}

/// Whether `dtype` is an integer one, or bool.
bool isIntegral(Dtype dtype);

/// Returns what PyTorch calls `dtype`.
std::string getName(Dtype dtype);

/// Returns the values of an integer, boolean or quantized dtype. Those of int64
/// stop at the limit of a grid.
std::optional<Interval> getRange(Dtype dtype);

/// Returns the type that stores an input or a result of `dtype`, or null.
Type getElementType(MLIRContext *context, Dtype dtype);
Dtype getDtypeOf(Type elementType);

/// Returns the dtype of an elementwise op's result, by PyTorch's rules.
Dtype promote(ArrayRef<Argument> operands);

/// Returns `operand` as an op that computes in `dtype` reads it. Whatever that
/// does not change, or is no number or tensor, stays as it is.
Argument castOperand(Emitter &emitter, const Argument &operand, Dtype dtype);

/// Ends arithmetic in `dtype`, whose integers are exact and wrap around.
Value wrapAround(Emitter &emitter, Value value, Dtype dtype);

/// Converts as `Tensor.to` does.
Typed convertDtype(Emitter &emitter, Typed input, Dtype dtype);

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_ATEN_DTYPES_H
