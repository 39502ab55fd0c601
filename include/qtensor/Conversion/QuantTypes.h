//===- QuantTypes.h - Between qtensor and quant types -----------*- C++ -*-===//
//
// Each function returns null if the other side cannot say the same thing. The
// dialect of its result must be loaded.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_CONVERSION_QUANTTYPES_H
#define QTENSOR_CONVERSION_QUANTTYPES_H

#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"

namespace mlir::qtensor {

/// Returns a tensor of f32 or of `!quant.uniform`. It has no names or bounds,
/// and a float tensor loses its grid.
RankedTensorType toBuiltinTensor(QTensorType type);

/// The inverse. `axes` give the names and the bounds that `type` lacks.
QTensorType fromBuiltinTensor(RankedTensorType type, ArrayRef<Axis> axes);

/// Returns the type whose `quant.qcast` does the work of `quantizer`.
quant::QuantizedType toQuantType(QuantizerAttr quantizer);
QuantizerAttr toQuantizer(quant::QuantizedType type);

} // namespace mlir::qtensor

#endif // QTENSOR_CONVERSION_QUANTTYPES_H
