//===- TorchScript.cpp - qtensor._torchscript -----------------------------===//

#include "qtensor/Import/TorchScript.h"
#include "Import.h"
#include "Signals.h"
#include "qtensor/Support/Cancellation.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace qtensor_python;

static nb::bytes importArchive(
    const nb::bytes &archive, const nb::bytes &name,
    std::vector<std::vector<int64_t>> shapes, std::vector<std::string> dtypes,
    std::vector<std::vector<std::string>> names,
    std::map<std::string, int64_t> dynamic, std::vector<std::string> labels,
    bool strict, const std::optional<std::string> &inputTree, bool nestsInputs,
    const std::optional<std::string> &resultTree, nb::handle decompose) {
  llvm::MemoryBufferRef file({archive.c_str(), archive.size()}, name.c_str());
  Signature signature{std::move(shapes),
                      std::move(dtypes),
                      std::move(names),
                      std::move(dynamic),
                      nestsInputs ? inputTree.value_or("") : "",
                      std::move(labels)};
  releaseFreedMemory();
  SignalPoll signals;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  cancelWhen(context, std::ref(signals));
  DiagnosticCollector diagnostics(context);
  // An exception, such as that of Ctrl-C, must not pass for a model's error.
  std::exception_ptr raised;
  auto decomposer = [&](StringRef op, StringRef overload,
                        ArrayRef<aten::Outline> arguments) {
    nb::gil_scoped_acquire gil;
    aten::Decomposition found;
    if (raised || decompose.is_none())
      return found;
    try {
      found.graph = nb::cast<std::optional<std::string>>(decompose(
          op.str(), overload.str(),
          arguments.empty() ? nb::none() : describe(arguments.vec())));
    } catch (const nb::python_error &error) {
      if (error.matches(PyExc_ValueError))
        found.objection = nb::str(error.value()).c_str();
      else
        raised = std::current_exception();
    }
    return found;
  };
  OwningOpRef<ModuleOp> module = withoutGIL([&] {
    return importTorchScript(file, signature, context, strict, decomposer);
  });
  if (raised)
    std::rethrow_exception(raised);
  signals.rethrow();
  return toBytecode(*module, inputTree, resultTree, diagnostics);
}

NB_MODULE(_torchscript, module) {
  nb::arg given;
  auto optional = nb::arg().none();
  module.def("import_archive", importArchive, given, given, given, given, given,
             given, given, given, optional, given, optional,
             nb::arg("decompose") = nb::none());
}
