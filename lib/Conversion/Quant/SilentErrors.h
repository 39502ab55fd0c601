//===- SilentErrors.h - Ask a verifier without reporting --------*- C++ -*-===//

#ifndef QTENSOR_LIB_CONVERSION_QUANT_SILENTERRORS_H
#define QTENSOR_LIB_CONVERSION_QUANT_SILENTERRORS_H

#include "mlir/IR/Diagnostics.h"

#include <thread>

namespace mlir::qtensor {

/// The `emitError` for a type that need not exist. While it lives, it swallows
/// the diagnostics of this thread.
class SilentErrors {
public:
  explicit SilentErrors(MLIRContext *context)
      : context(context),
        handler(context, [owner = std::this_thread::get_id()](Diagnostic &) {
          return success(std::this_thread::get_id() == owner);
        }) {}

  InFlightDiagnostic operator()() const {
    return emitError(UnknownLoc::get(context));
  }

private:
  MLIRContext *context;
  ScopedDiagnosticHandler handler;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CONVERSION_QUANT_SILENTERRORS_H
