//===- qt-opt.cpp - Run qtensor's passes on MLIR --------------------------===//

#include "../common/Version.h"
#include "qtensor/Compiler/Compiler.h"
#include "qtensor/Compiler/Upstream.h"
#include "qtensor/Support/AtomicFile.h"

#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

static LogicalResult fail(const Twine &message) {
  llvm::WithColor::error() << message << '\n';
  return failure();
}

/// Upstream's driver refuses a byte order mark. It also empties the output file
/// first and removes it on a failure, even if that is the input.
static LogicalResult optimize(const std::string &inputPath,
                              const std::string &outputPath,
                              DialectRegistry &registry,
                              const MlirOptMainConfig &config) {
  std::string message;
  std::unique_ptr<llvm::MemoryBuffer> file = openInputFile(inputPath, &message);
  if (!file)
    return fail(message);
  std::unique_ptr<llvm::MemoryBuffer> input =
      llvm::MemoryBuffer::getMemBuffer(qtensor::skipByteOrderMark(*file));
  if (outputPath == "-")
    return MlirOptMain(llvm::outs(), std::move(input), registry, config);

  std::string output;
  llvm::raw_string_ostream os(output);
  if (failed(MlirOptMain(os, std::move(input), registry, config)))
    return failure();
  if (std::error_code error = qtfile::writeAtomically(outputPath, output))
    return fail("cannot write '" + outputPath + "': " + error.message());
  return success();
}

int main(int argc, char **argv) {
  DialectRegistry registry;
  qtensor::registerEveryDialect(registry);
  qtensor::registerEveryPass();
  qtensor::registerVersionPrinter();
  auto [inputPath, outputPath] =
      registerAndParseCLIOptions(argc, argv, "qtensor optimizer\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputPath, outputPath, registry));
  llvm::InitLLVM init(argc, argv);
  return asMainReturnCode(optimize(inputPath, outputPath, registry, config));
}
