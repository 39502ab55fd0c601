//===- Cancellation.h - Give up the work in a context -----------*- C++ -*-===//
//
// MLIR runs each pass and each pattern as an action, which a handler on the
// context may skip. Our own long loops ask the same handler.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_SUPPORT_CANCELLATION_H
#define QTENSOR_SUPPORT_CANCELLATION_H

#include "mlir/IR/MLIRContext.h"

#include <functional>

namespace mlir::qtensor {

/// Once `condition` returns true, which it must do from then on, importing and
/// compiling in `context` fail early. Their diagnostics then mean nothing.
void cancelWhen(MLIRContext &context, std::function<bool()> condition);

bool isCancelled(MLIRContext *context);

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_CANCELLATION_H
