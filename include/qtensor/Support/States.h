//===- States.h - What a model keeps between calls --------------*- C++ -*-===//
//
// An entry is a pure function. It reads a state as an argument, and gives its
// next value as a result.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_SUPPORT_STATES_H
#define QTENSOR_SUPPORT_STATES_H

#include "qtensor/Support/Size.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::qtensor {

// The qtensor dialect's description says what these hold.
inline constexpr StringLiteral kStateAttrName = "qtensor.state";
inline constexpr StringLiteral kInitialValueAttrName = "qtensor.value";

/// Returns the state that an argument reads, or null.
inline StringAttr getStateRead(func::FuncOp entry, unsigned argument) {
  return entry.getArgAttrOfType<StringAttr>(argument, kStateAttrName);
}

/// Returns the state that a result is the next value of, or null.
inline StringAttr getStateWritten(func::FuncOp entry, unsigned result) {
  return entry.getResultAttrOfType<StringAttr>(result, kStateAttrName);
}

struct StateDeclaration {
  /// Each size is a number, or one symbol that names the axis and bounds it.
  SmallVector<Axis> axes;
  /// The element type that a caller sees.
  Type dtype;
  /// Null for zeros.
  ElementsAttr initial = {};

  SmallVector<int64_t> getBounds() const;
};

/// By name, in the order in which entries first mention them.
using StateDeclarations = llvm::MapVector<StringAttr, StateDeclaration>;

/// Gives the axes and the dtype of an argument or a result of `entry`, which
/// has the attributes `attrs`.
using TensorDescriber = function_ref<StateDeclaration(
    func::FuncOp entry, Value tensor, DictionaryAttr attrs)>;

/// Declares each state as its first reader has it, or else as its first writer
/// does. Reports an error unless all of `entries` agree with that.
FailureOr<StateDeclarations> declareStates(ArrayRef<func::FuncOp> entries,
                                           TensorDescriber describe);

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_STATES_H
