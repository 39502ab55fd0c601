//===- dialect.cpp - Fuzz the dialects, and the passes to linalg ----------===//

#include "qtensor/Compiler/Pipelines.h"
#include "qtensor/Dialect/Exec/ExecOps.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"

#include <random>

using namespace mlir;

static std::string printModule(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os, OpPrintingFlags().assumeVerified());
  return text;
}

extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t maxSize);

/// Few changes of bytes get past the parser, so most of these change a number.
extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  constexpr std::array<int64_t, 12> kNumbers{
      0,   1,         2,         3,         -1,        255,
      256, INT32_MAX, 1LL << 40, 1LL << 48, INT64_MAX, INT64_MIN};
  std::minstd_rand random(seed);
  std::string text(data, size);
  size_t start = StringRef(text).find_if(llvm::isDigit, random() % (size + 1));
  if (start == StringRef::npos || random() % 4 == 0)
    return LLVMFuzzerMutate(data, size, maxSize);
  text.replace(start, StringRef(text).substr(start).find_if_not(llvm::isDigit),
               std::to_string(kNumbers[random() % kNumbers.size()]));
  return text.copy(data, maxSize);
}

/// What parses must print as text that parses to the same, and no pass may
/// crash on it.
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

  PassManager passes(&context);
  qtensor::buildFrontEnd(passes, qtensor::Stage::Linalg, {});
  (void)passes.run(*module);
  return 0;
}
