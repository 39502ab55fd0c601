//===- RunPasses.cpp - Run a pipeline on IR text --------------------------===//

#include "RunPasses.h"

#include "qtensor/Compiler/Compiler.h"
#include "qtensor/Compiler/Upstream.h"
#include "qtensor/Support/DiagnosticCollector.h"
#include "qtensor/Support/FloatEnvironment.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qtensor;

std::pair<std::string, std::vector<std::string>>
qtensor_python::runPasses(const std::string &text,
                          const std::string &pipeline) {
  static std::once_flag registered;
  std::call_once(registered, registerEveryPass);
  DialectRegistry registry;
  registerEveryDialect(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  DiagnosticCollector diagnostics(context);

  auto passes =
      PassManager::on<ModuleOp>(&context, PassManager::Nesting::Implicit);
  std::string problem;
  llvm::raw_string_ostream problemStream(problem);
  // The anchor is implied, but a pipeline from a reproducer has it.
  StringRef list = StringRef(pipeline).trim();
  if (list.starts_with("builtin.module(") && list.ends_with(")"))
    list = list.split('(').second.drop_back();
  if (failed(parsePassPipeline(list, passes, problemStream)))
    throw nb::value_error(problem.c_str());

  std::string result;
  llvm::raw_string_ostream os(result);
  withoutGIL([&] {
    DefaultFloatEnvironment environment;
    OwningOpRef<ModuleOp> module = parseModel({text, "<text>"}, context);
    if (module && succeeded(passes.run(*module)))
      module->print(os);
  });
  if (result.empty())
    raiseError("CompileError", diagnostics.getText());
  return {result, diagnostics.getWarnings()};
}
