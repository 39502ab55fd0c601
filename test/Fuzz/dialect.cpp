//===- dialect.cpp - Fuzz the syntax and the verifiers of both dialects ---===//

#include "qtensor/Dialect/Exec/ExecOps.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

static std::string printModule(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os, OpPrintingFlags().assumeVerified());
  return text;
}

/// What parses must print as text that parses to the same.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // The lexer needs a null at the end.
  std::string text(data, size);
  DialectRegistry registry;
  registry.insert<qtensor::QTensorDialect, qtensor::exec::ExecDialect,
                  func::FuncDialect>();
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});
  auto module = parseSourceString<ModuleOp>(text, &context);
  if (!module)
    return 0;

  // A second context keeps the resources from being renamed.
  MLIRContext other(registry, MLIRContext::Threading::DISABLED);
  std::string printed = printModule(*module);
  auto again = parseSourceString<ModuleOp>(printed, &other);
  if (!again || printModule(*again) != printed)
    llvm::report_fatal_error("this does not round-trip:\n" + Twine(printed));
  return 0;
}
