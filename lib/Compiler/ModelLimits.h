//===- ModelLimits.h - Refuse a model that is too large ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_COMPILER_MODELLIMITS_H
#define QTENSOR_LIB_COMPILER_MODELLIMITS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qtensor {

/// Checks that the parser will not run out of stack on the file `name`.
LogicalResult verifyBrackets(StringRef text, StringRef name,
                             MLIRContext &context);

/// Checks the number of ops, how deeply they nest, and the size of constants.
LogicalResult verifyOpLimits(ModuleOp module);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_COMPILER_MODELLIMITS_H
