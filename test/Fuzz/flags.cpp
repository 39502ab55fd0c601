//===- flags.cpp - Fuzz --input, --names and --dynamic --------------------===//

#include "qtensor/Import/Signature.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

/// The input has a line for each flag, with spaces between its values.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::array<std::vector<std::string>, 3> flags;
  StringRef rest(data, size);
  for (std::vector<std::string> &values : flags) {
    SmallVector<StringRef> words;
    llvm::SplitString(rest.split('\n').first, words, " ");
    values = {words.begin(), words.end()};
    rest = rest.split('\n').second;
  }

  MLIRContext context(MLIRContext::Threading::DISABLED);
  bool hasReason = false;
  ScopedDiagnosticHandler handler(&context,
                                  [&](Diagnostic &) { hasReason = true; });
  Location loc = UnknownLoc::get(&context);
  auto signature = qtensor::Signature::parse(flags[0], flags[1], flags[2], loc);
  bool isRefused = failed(signature) || failed(signature->getTypes(loc));
  if (isRefused != hasReason)
    llvm::report_fatal_error("a refusal, and only that, must give a reason");
  return 0;
}
