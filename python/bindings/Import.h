//===- Import.h - What the bindings of both readers share -------*- C++ -*-===//

#ifndef QTENSOR_PYTHON_BINDINGS_IMPORT_H
#define QTENSOR_PYTHON_BINDINGS_IMPORT_H

#include "Common.h"
#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h"
#include "qtensor/Support/DiagnosticCollector.h"
#include "qtensor/Support/EntryFunction.h"

#include "mlir/Bytecode/BytecodeWriter.h"

#include <nanobind/stl/map.h>

namespace qtensor_python {

/// Returns an imported module as bytecode, which is how a model reaches the
/// compiler's own context. If there is none, this raises `diagnostics`.
inline nb::bytes
toBytecode(mlir::ModuleOp module, const std::optional<std::string> &inputTree,
           const std::optional<std::string> &resultTree,
           const mlir::qtensor::DiagnosticCollector &diagnostics) {
  using mlir::qtensor::QTensorDialect;
  auto record = [&](llvm::StringRef name,
                    const std::optional<std::string> &tree) {
    if (module && tree)
      mlir::qtensor::getEntryFunction(module)->setDiscardableAttr(
          name, mlir::StringAttr::get(module.getContext(), *tree));
  };
  record(QTensorDialect::kInputTreeAttrName, inputTree);
  record(QTensorDialect::kResultTreeAttrName, resultTree);
  std::string bytecode;
  llvm::raw_string_ostream os(bytecode);
  if (!module || failed(writeBytecodeToFile(module, os)))
    raiseError("CompileError", diagnostics.getText());
  return nb::bytes(bytecode.data(), bytecode.size());
}

/// Adds the classes that the torch.export reader drives to `module`.
void bindImporter(nb::module_ &module);

} // namespace qtensor_python

#endif // QTENSOR_PYTHON_BINDINGS_IMPORT_H
