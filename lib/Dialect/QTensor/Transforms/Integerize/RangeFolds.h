//===- RangeFolds.h - Drop ops that ranges show to be idle ------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_RANGEFOLDS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_RANGEFOLDS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::qtensor {

/// Adds patterns that need every eps to have been inferred.
void populateRangeFoldPatterns(RewritePatternSet &patterns);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_RANGEFOLDS_H
