//===- Driver.cpp - What qt-translate and qt-compile share ----------------===//

#include "Driver.h"

#include "qtensor/Support/AtomicFile.h"
#include "qtensor/Support/DiagnosticCollector.h"

#include "mlir/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::qtensor;

static int fail(const Twine &message) {
  llvm::WithColor::error() << message << '\n';
  return EXIT_FAILURE;
}

// The output path is a copy, since running lld resets every command-line
// option.
int qtensor::transformFile(
    MLIRContext &context, StringRef inputPath,
    std::string outputPath, // NOLINT(performance-unnecessary-value-param)
    function_ref<FailureOr<std::string>(llvm::MemoryBufferRef)> transform) {
  std::string message;
  std::unique_ptr<llvm::MemoryBuffer> input =
      openInputFile(inputPath, &message);
  if (!input)
    return fail(message);

  if (qtfile::isSameFile(inputPath == "-" ? "/dev/stdin" : inputPath.str(),
                         outputPath == "-" ? "/dev/stdout" : outputPath))
    return fail("the output '" + outputPath + "' would overwrite the input '" +
                inputPath + "'");

  DiagnosticCollector diagnostics(context);
  FailureOr<std::string> output = transform(*input);
  for (StringRef remark : diagnostics.getRemarks())
    llvm::errs() << remark << "\n";
  if (std::string text = diagnostics.getText(); !text.empty())
    llvm::errs() << text << '\n';
  if (failed(output))
    return EXIT_FAILURE;

  if (outputPath == "-")
    llvm::outs() << *output;
  else if (std::error_code error = qtfile::writeAtomically(outputPath, *output))
    return fail("cannot write '" + outputPath + "': " + error.message());
  return EXIT_SUCCESS;
}
