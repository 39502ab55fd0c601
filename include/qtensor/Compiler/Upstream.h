//===- Upstream.h - All of MLIR, for tools that run any pass ----*- C++ -*-===//

#ifndef QTENSOR_COMPILER_UPSTREAM_H
#define QTENSOR_COMPILER_UPSTREAM_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::qtensor {

/// Registers our dialects, and all of upstream's with their extensions.
void registerEveryDialect(DialectRegistry &registry);

/// Likewise for passes and pipelines.
void registerEveryPass();

} // namespace mlir::qtensor

#endif // QTENSOR_COMPILER_UPSTREAM_H
