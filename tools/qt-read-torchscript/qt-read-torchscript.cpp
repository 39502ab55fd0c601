//===- qt-read-torchscript.cpp - From TorchScript to bytecode -------------===//
//
// Of all the tools, only this links LibTorch.
//
//===----------------------------------------------------------------------===//

#include "Driver.h"
#include "ReadModel.h"
#include "qtensor/Import/TorchScript.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/Support/InitLLVM.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace cl = llvm::cl;

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::OptionCategory category("qt-read-torchscript options");
  cl::opt<std::string> name("name", cl::cat(category),
                            cl::desc("What messages call the file"));
  cl::opt<bool> strict("strict", cl::cat(category),
                       cl::desc("As qt-compile's"));
  InputOptions inputOptions(category);
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(
      argc, argv, "Reads standard input for qt-compile and qt-translate\n");

  declarePythonOps();
  MLIRContext context(MLIRContext::Threading::DISABLED);
  auto translate = [&](llvm::MemoryBufferRef file) -> FailureOr<std::string> {
    FailureOr<Signature> signature = inputOptions.getSignature(context);
    if (failed(signature))
      return failure();
    OwningOpRef<ModuleOp> module = importTorchScript(
        {file.getBuffer(), name}, *signature, context, strict);
    std::string bytecode;
    llvm::raw_string_ostream os(bytecode);
    if (!module || failed(writeBytecodeToFile(*module, os)))
      return failure();
    return bytecode;
  };
  return transformFile(context, "/dev/stdin", "-", translate) == EXIT_SUCCESS
             ? EXIT_SUCCESS
             : kReaderHasExplained;
}
