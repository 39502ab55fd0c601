//===- HoistQuantizers.h - Quantize before moving elements ------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_HOISTQUANTIZERS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_HOISTQUANTIZERS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::qtensor {

/// Adds patterns that move a quantizer in front of reshapes, joins, max pools
/// and other ops that copy elements, where those have no narrow grid.
void populateHoistQuantizersPatterns(RewritePatternSet &patterns);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_HOISTQUANTIZERS_H
