//===- Lifetimes.h - When each buffer of the arena is in use ----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_SCHEDULE_LIFETIMES_H
#define QTENSOR_LIB_CODEGEN_SCHEDULE_LIFETIMES_H

#include "qtensor/Dialect/Exec/ExecOps.h"

namespace mlir::qtensor {

struct Lifetime {
  exec::AllocOp op;
  /// The size when every symbol is at its bound.
  int64_t bytes;
  int64_t firstLaunch;
  int64_t lastLaunch;

  bool isLiveWith(const Lifetime &other) const {
    return firstLaunch <= other.lastLaunch && other.firstLaunch <= lastLaunch;
  }
};

/// Returns one for each buffer that is used, in the order of first use.
SmallVector<Lifetime> findLifetimes(exec::ScheduleOp schedule);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SCHEDULE_LIFETIMES_H
