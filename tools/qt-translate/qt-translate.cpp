//===- qt-translate.cpp - Import a model as MLIR --------------------------===//

#include "Driver.h"
#include "ReadModel.h"
#include "Version.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"
#include "qtensor/Import/Importer.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/InitLLVM.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace cl = llvm::cl;

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::OptionCategory category("qt-translate options");
  cl::opt<std::string> inputPath(cl::Positional, cl::Required,
                                 cl::cat(category),
                                 cl::desc("<a .pt2 or .pt file>"));
  cl::opt<bool> isTorchScript(
      "import-torchscript", cl::cat(category),
      cl::desc("Read what torch.jit.save wrote, as for any name but *.pt2"));
  cl::opt<std::string> outputPath("o", cl::init("-"), cl::cat(category),
                                  cl::value_desc("file"),
                                  cl::desc("Where to write the MLIR"));
  cl::opt<bool> emitBytecode("emit-bytecode", cl::cat(category),
                             cl::desc("Write bytecode in place of text"));
  // Like --help, this needs none of the required options.
  cl::opt<bool> listOps(
      "list-ops", cl::cat(category),
      cl::desc("Print the ops that can be imported, as Markdown"),
      cl::callback([](const bool &) {
        aten::printSupportedOps(llvm::outs());
        std::exit(0);
      }));
  InputOptions inputOptions(category);
  cl::HideUnrelatedOptions(category);
  registerVersionPrinter();
  cl::ParseCommandLineOptions(argc, argv, "Imports a model as qtensor MLIR\n");

  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<func::FuncDialect, QTensorDialect>();
  auto translate = [&](llvm::MemoryBufferRef file) -> FailureOr<std::string> {
    if (isTorchScript && file.getBufferIdentifier().ends_with(".pt2"))
      return emitError(UnknownLoc::get(&context),
                       "a .pt2 file is no TorchScript; leave out "
                       "--import-torchscript");
    OwningOpRef<ModuleOp> module =
        readPyTorchFile(file, inputOptions, /*strict=*/false, context);
    PassManager passes(&context);
    passes.addPass(createRecognizeQuantizersPass());
    if (!module || failed(passes.run(*module)))
      return failure();
    std::string output;
    llvm::raw_string_ostream os(output);
    // Locations are kept, so that later errors point at the Python source.
    if (!emitBytecode)
      module->print(os, OpPrintingFlags().enableDebugInfo());
    else if (failed(writeBytecodeToFile(*module, os)))
      return failure();
    return output;
  };
  return transformFile(context, inputPath, outputPath, translate);
}
