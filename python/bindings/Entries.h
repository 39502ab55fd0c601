//===- Entries.h - Entries and states, for Python ---------------*- C++ -*-===//

#ifndef QTENSOR_PYTHON_BINDINGS_ENTRIES_H
#define QTENSOR_PYTHON_BINDINGS_ENTRIES_H

#include "Common.h"
#include "qtensor/Support/States.h"

namespace qtensor_python {

/// For each axis: its name, its size or bound, and whether it is dynamic.
using AxisInfos =
    std::vector<std::tuple<std::optional<std::string>, int64_t, bool>>;
/// The dtype and the axes of each tensor.
using TensorInfos = std::vector<std::tuple<std::string, AxisInfos>>;

/// What a caller sees of an entry, which is none of its states.
struct EntryInfo {
  explicit EntryInfo(mlir::func::FuncOp entry);

  std::string name;
  std::vector<std::string> inputDtypes;
  std::optional<std::string> inputTree, resultTree;
  std::vector<std::string> reads, writes;
  TensorInfos inputs, outputs;
};

/// Returns NumPy's name for the dtype of an argument or a result, or nothing.
std::string getCallersDtype(mlir::Type type, mlir::DictionaryAttr attrs);

/// Returns the states of entries that take and give qtensor tensors.
mlir::FailureOr<mlir::qtensor::StateDeclarations>
declareStates(mlir::ModuleOp module);

/// Returns a `StateInfo` for each.
nb::list describeStates(const mlir::qtensor::StateDeclarations &states);

/// Adds those classes, and `join_entries`, to `module`.
void bindEntries(nb::module_ &module);

} // namespace qtensor_python

#endif // QTENSOR_PYTHON_BINDINGS_ENTRIES_H
