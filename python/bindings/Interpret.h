//===- Interpret.h - Run an entry in the interpreter ------------*- C++ -*-===//

#ifndef QTENSOR_PYTHON_BINDINGS_INTERPRET_H
#define QTENSOR_PYTHON_BINDINGS_INTERPRET_H

#include "Entries.h"

#include <map>

namespace qtensor_python {

/// By name, for the states that have sizes.
using StateValues = std::map<std::string, nb::object>;

/// Runs `entry` as the runtime would. Returns its results, and `values` with
/// the next ones in place of the current.
std::pair<std::vector<OutputArray>, StateValues>
interpretEntry(mlir::func::FuncOp entry,
               const mlir::qtensor::StateDeclarations &states,
               const std::vector<InputArray> &inputs, StateValues values);

} // namespace qtensor_python

#endif // QTENSOR_PYTHON_BINDINGS_INTERPRET_H
