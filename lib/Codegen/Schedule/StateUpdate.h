//===- StateUpdate.h - Update a state where it is ---------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_SCHEDULE_STATEUPDATE_H
#define QTENSOR_LIB_CODEGEN_SCHEDULE_STATEUPDATE_H

#include "../SymbolicShapes.h"
#include "qtensor/Dialect/Exec/ExecOps.h"

namespace mlir::qtensor {

/// An op on the way from a state's current value to its next, whose result can
/// live in the state's own memory.
struct StateUpdate {
  Operation *op;
  exec::ViewAttr view;
  /// Whether it destroys some of the current value, unlike an append.
  bool overwrites;
};

/// Returns the updates that take `current` to `next` in place, if there are
/// such: scatters and updates of slices, and after those any appends. The views
/// are those of the two values in the state.
SmallVector<StateUpdate> findUpdatesInPlace(Value current,
                                            exec::ViewAttr currentView,
                                            Value next, exec::ViewAttr nextView,
                                            const SymbolicShapes &shapes);

/// Whether two views of one buffer have each element at the same address.
bool isSameMemory(exec::ViewAttr lhs, exec::ViewAttr rhs);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SCHEDULE_STATEUPDATE_H
