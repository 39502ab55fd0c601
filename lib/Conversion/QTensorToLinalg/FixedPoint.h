//===- FixedPoint.h - Lower a fixed-point rescale ---------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_FIXEDPOINT_H
#define QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_FIXEDPOINT_H

#include "LinalgBuilder.h"

namespace mlir::qtensor {

/// Computes one element of `op` from those of its operands.
Value emitFixedPointRescale(LinalgBuilder &b, RescaleOp op,
                            ValueRange elements);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_FIXEDPOINT_H
