//===- LoopChecks.h - Move run-time checks out of loops ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_LOOPCHECKS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_LOOPCHECKS_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// If the body of `loop` has checks that can fail, replaces it with a loop that
/// ends as soon as one does, and that those checks follow. Its grids must have
/// been inferred. Returns the loop that is left.
WhileOp moveChecksOutOf(WhileOp loop);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_EPS_LOOPCHECKS_H
