//===- Budgets.h - What firmware takes, and who takes it --------*- C++ -*-===//

#ifndef QTENSOR_LIB_COMPILER_FIRMWARE_BUDGETS_H
#define QTENSOR_LIB_COMPILER_FIRMWARE_BUDGETS_H

#include "Header.h"

namespace mlir::qtensor {

/// The bytes that each layer needs.
struct LayerCosts {
  struct Layer {
    Location loc;
    int64_t weights = 0;
    /// Of the arena, while it runs.
    int64_t buffers = 0;
  };

  /// `module` has kernels with loops, and buffers with offsets.
  explicit LayerCosts(ModuleOp module);

  /// Reports each budget of `options` that `interface` is past.
  LogicalResult check(const FirmwareInterface &interface,
                      const FirmwareOptions &options) const;

  /// By the path of the module.
  llvm::MapVector<StringRef, Layer> layers;
  /// It has no code and no stack.
  Footprint footprint;
  Location loc;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_COMPILER_FIRMWARE_BUDGETS_H
