//===- TorchScript.cpp - qtensor._torchscript -----------------------------===//

#include "qtensor/Import/TorchScript.h"
#include "Common.h"
#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h"
#include "qtensor/Support/DiagnosticCollector.h"
#include "qtensor/Support/EntryFunction.h"

#include "mlir/Bytecode/BytecodeWriter.h"

#include <nanobind/stl/map.h>

using namespace mlir;
using namespace mlir::qtensor;
using namespace qtensor_python;

/// Returns bytecode, which is how a model reaches the compiler's own module.
static nb::bytes importArchive(const nb::bytes &archive, const nb::bytes &name,
                               std::vector<std::vector<int64_t>> shapes,
                               std::vector<std::vector<std::string>> names,
                               std::map<std::string, int64_t> dynamic,
                               const std::optional<std::string> &resultTree) {
  llvm::MemoryBufferRef file({archive.c_str(), archive.size()}, name.c_str());
  Signature signature{std::move(shapes), std::move(names), std::move(dynamic)};
  std::string bytecode = withoutGIL([&] {
    MLIRContext context(MLIRContext::Threading::DISABLED);
    DiagnosticCollector diagnostics(context);
    OwningOpRef<ModuleOp> module = importTorchScript(file, signature, context);
    if (module && resultTree)
      getEntryFunction(*module)->setDiscardableAttr(
          QTensorDialect::kResultTreeAttrName,
          StringAttr::get(&context, *resultTree));
    std::string result;
    llvm::raw_string_ostream os(result);
    if (!module || failed(writeBytecodeToFile(*module, os)))
      raiseError("CompileError", diagnostics.getText());
    return result;
  });
  return nb::bytes(bytecode.data(), bytecode.size());
}

NB_MODULE(_torchscript, module) { module.def("import_archive", importArchive); }
