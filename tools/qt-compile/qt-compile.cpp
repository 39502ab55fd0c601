//===- qt-compile.cpp - Compile a model to a .qtm file, or to firmware ----===//

#include "Driver.h"
#include "ReadModel.h"
#include "Version.h"
#include "qtensor/Compiler/Firmware.h"
#include "qtensor/Compiler/Report.h"
#include "qtensor/Support/AtomicFile.h"
#include "qtensor/Support/EntryFunction.h"

#include "mlir/IR/AsmState.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace cl = llvm::cl;

static OwningOpRef<ModuleOp> readModel(llvm::MemoryBufferRef file,
                                       const InputOptions &inputOptions,
                                       bool strict, MLIRContext &context) {
  StringRef extension = llvm::sys::path::extension(file.getBufferIdentifier());
  if (extension == ".mlir" || extension == ".mlirbc") {
    if (inputOptions.isEmpty())
      return parseModel(file, context);
    emitError(UnknownLoc::get(&context),
              "an MLIR file gives its own input types, so --input, --names and "
              "--dynamic do not apply");
    return nullptr;
  }
  return readPyTorchFile(file, inputOptions, strict, context);
}

static FailureOr<std::string> describe(ModuleOp module,
                                       const CompileOptions &options) {
  OwningOpRef<ModuleOp> copy = module.clone();
  FailureOr<std::vector<ReportRow>> rows = describeModel(*copy, options);
  if (failed(rows))
    return failure();
  return formatReport(*rows);
}

static LogicalResult writeReproducer(ModuleOp module,
                                     const CompileOptions &options,
                                     const std::string &path,
                                     ArrayRef<std::string> otherPaths) {
  Location loc = UnknownLoc::get(module.getContext());
  for (const std::string &other : otherPaths)
    if (path == "-" || qtfile::isSameFile(other, path))
      return emitError(loc) << "the reproducer '" << path
                            << "' needs a file of its own, or it would "
                               "overwrite the input or the output";
  FailureOr<std::string> text = printReproducer(module, options);
  if (failed(text))
    return failure();
  if (std::error_code error = qtfile::writeAtomically(path, *text))
    return emitError(loc) << "cannot write '" << path
                          << "': " << error.message();
  return success();
}

/// Writes the files into `folder`, and returns what to print.
static FailureOr<std::string> exportFirmware(ModuleOp module,
                                             const CompileOptions &options,
                                             const FirmwareOptions &own,
                                             const std::string &folder,
                                             const std::string &inputPath) {
  Location loc = UnknownLoc::get(module.getContext());
  if (folder == "-")
    return emitError(loc, "firmware is several files, so -o must be a folder");
  FailureOr<Firmware> firmware = compileFirmware(module, options, own);
  if (failed(firmware))
    return failure();
  if (std::error_code error = llvm::sys::fs::create_directories(folder))
    return emitError(loc) << "cannot create '" << folder
                          << "': " << error.message();
  for (const auto &[name, contents] : firmware->files) {
    std::string path = std::filesystem::path(folder) / name;
    if (qtfile::isSameFile(path, inputPath))
      return emitError(loc) << "'" << path << "' would overwrite the input";
    if (std::error_code error = qtfile::writeAtomically(path, contents))
      return emitError(loc)
             << "cannot write '" << path << "': " << error.message();
  }
  return std::string();
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::OptionCategory category("qt-compile options");
  cl::opt<std::string> inputPath(cl::Positional, cl::Required,
                                 cl::cat(category),
                                 cl::desc("<a .pt2, .pt or .mlir file>"));
  cl::opt<std::string> outputPath(
      "o", cl::cat(category), cl::value_desc("file"),
      cl::desc("Where to write the .qtm file, or the folder for firmware"));
  std::string targetHelp = "Some of " + Target::listNames() +
                           ". The default, cpu, is this machine. Of several, "
                           "the best is picked at load";
  cl::list<std::string> targets("target", cl::CommaSeparated, cl::cat(category),
                                cl::desc(targetHelp));
  cl::opt<bool> strict(
      "strict", cl::cat(category),
      cl::desc("Reject lost eps, and any weights that are left in float"));
  cl::opt<Requantize> requantize(
      "requantize", cl::cat(category), cl::init(Requantize::Float),
      cl::desc("How sums become the next quantizer's codes"),
      getRequantizeValues());
  cl::opt<bool> codes(
      "codes", cl::cat(category),
      cl::desc("Take and give integer codes, with the bits of firmware"));
  cl::opt<std::string> name(
      "name", cl::cat(category), cl::init("model"),
      cl::desc("What the files and the functions of firmware are called"));
  cl::opt<uint32_t> flash("flash", cl::cat(category), cl::value_desc("bytes"),
                          cl::desc("The most for firmware's code and weights"));
  cl::opt<uint32_t> ram(
      "ram", cl::cat(category), cl::value_desc("bytes"),
      cl::desc("The most for its arena, stack, inputs and results"));
  cl::opt<bool> layerVectors(
      "layer-vectors", cl::cat(category),
      cl::desc("Add a second model that tests the codes of each layer"));
  cl::opt<bool> report(
      "report", cl::cat(category),
      cl::desc("Print the precision and the size of each module"));
  cl::opt<bool> emitAssembly(
      "emit-assembly", cl::cat(category),
      cl::desc("Write the assembly of the kernels in place of a .qtm file"));
  cl::opt<std::string> reproducerPath(
      "reproducer", cl::cat(category), cl::value_desc("file"),
      cl::desc(
          "First write the IR and its passes, for qt-opt --run-reproducer"));
  InputOptions inputOptions(category);
  cl::HideUnrelatedOptions(category);
  // Being registered after that, these are listed by --help.
  registerAsmPrinterCLOptions();
  registerDefaultTimingManagerCLOptions();
  registerPassesAndPipelines();
  registerPassManagerCLOptions();
  registerVersionPrinter();
  cl::ParseCommandLineOptions(argc, argv, "Compiles a quantized model\n");

  if (outputPath.empty() && !report) {
    outputPath.error("must be given, unless only --report is wanted");
    return 1;
  }
  CompileOptions options;
  options.frontEnd = {strict, requantize, codes};
  if (!targets.empty())
    options.targets = targets;
  bool isFirmware = isForFirmware(options);
  if ((codes || isFirmware) && requantize.getNumOccurrences() != 0 &&
      requantize == Requantize::Float)
    return requantize.error("cannot be float for firmware, or with --codes");
  for (cl::Option *option :
       std::array<cl::Option *, 4>{&name, &flash, &ram, &layerVectors})
    if (option->getNumOccurrences() != 0 && !isFirmware)
      return option->error("is for firmware, such as --target=mcu:cortex-m4");
  FirmwareOptions firmware{.name = name, .hasLayerVectors = layerVectors};
  if (flash.getNumOccurrences() != 0)
    firmware.flash = flash;
  if (ram.getNumOccurrences() != 0)
    firmware.ram = ram;
  bool writesFolder = isFirmware && !emitAssembly;
  DefaultTimingManager timer;
  applyDefaultTimingManagerCLOptions(timer);
  TimingScope timing = timer.getRootScope();
  CompileOptions watched = options;
  watched.timing = &timing;
  watched.ownsContext = true;
  watched.instrument = [](PassManager &pm) {
    (void)applyPassManagerCLOptions(pm);
  };
  std::unique_ptr<MLIRContext> context = createContext();
  auto run = [&](llvm::MemoryBufferRef file) -> FailureOr<std::string> {
    OwningOpRef<ModuleOp> module =
        readModel(file, inputOptions, strict, *context);
    if (!module || (!reproducerPath.empty() &&
                    failed(writeReproducer(*module, options, reproducerPath,
                                           {inputPath, outputPath}))))
      return failure();
    if (outputPath.empty())
      return describe(*module, watched);
    if (report) {
      // The diagnostics are for the compilation itself to give.
      ScopedDiagnosticHandler silence(context.get(), [](Diagnostic &) {});
      llvm::outs() << describe(*module, options).value_or("");
    }
    if (writesFolder)
      return exportFirmware(*module, watched, firmware, outputPath, inputPath);
    return emitAssembly ? compileToAssembly(*module, watched)
                        : compile(*module, watched);
  };
  return transformFile(
      *context, inputPath,
      outputPath.empty() || writesFolder ? "-" : outputPath.c_str(), run);
}
