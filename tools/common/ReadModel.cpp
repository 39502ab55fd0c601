//===- ReadModel.cpp - Read PyTorch's files -------------------------------===//

#include "ReadModel.h"

#include "qtensor/Import/FileKinds.h"
#include "qtensor/Support/AtomicFile.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace fs = llvm::sys::fs;

namespace {
struct Reader {
  std::vector<std::string> command;
  /// What to say if it cannot start.
  StringRef needs;
  /// The installed release of PyTorch, if that is known not to fit.
  std::optional<std::string> otherPyTorch = std::nullopt;
};

struct TemporaryFile {
  TemporaryFile()
      : error(fs::createTemporaryFile("qtensor", "tmp", path)),
        remover(path, /*deleteIt=*/!error) {}

  SmallString<128> path;
  std::error_code error;
  llvm::FileRemover remover;
};
} // namespace

static Reader findReader(StringRef name) {
  if (llvm::sys::path::extension(name) == ".pt2") {
    std::string python =
        llvm::sys::Process::GetEnv("QTENSOR_PYTHON").value_or("python3");
    llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName(python);
    // With -P, nothing is imported from the working directory.
    return {{found ? *found : python, "-P", "-m", "qtensor._read_exported"},
            "a .pt2 file needs a Python with qtensor and PyTorch; put it on "
            "PATH as python3, or name it in QTENSOR_PYTHON"};
  }
  SmallString<128> path(fs::getMainExecutable(nullptr, nullptr));
  llvm::sys::path::remove_filename(path);
  llvm::sys::path::append(path, "qt-read-torchscript");
  return {{std::string(path)},
          "TorchScript needs PyTorch " QTENSOR_TORCH_VERSION
          ", which its reader is linked against; with another release, save "
          "the model as a .pt2 file with torch.export.save",
          // A wheel's launcher sets it.
          llvm::sys::Process::GetEnv("QTENSOR_OTHER_PYTORCH")};
}

OwningOpRef<ModuleOp> qtensor::readPyTorchFile(llvm::MemoryBufferRef file,
                                               const InputOptions &inputs,
                                               bool strict,
                                               MLIRContext &context) {
  StringRef name = file.getBufferIdentifier();
  auto fail = [&](const Twine &message) -> OwningOpRef<ModuleOp> {
    emitError(FileLineColLoc::get(&context, name, 0, 0), message);
    return nullptr;
  };
  if (std::optional<std::string> foreign = explainForeignFile(file))
    return fail(*foreign);
  if (failed(inputs.getSignature(context)))
    return nullptr;

  // The input may have come through a pipe, which cannot be read again.
  TemporaryFile copy, bytecode;
  std::error_code error = copy.error ? copy.error : bytecode.error;
  bool isRegular = fs::is_regular_file(name) && !name.starts_with("/dev/");
  if (!error && !isRegular)
    error = qtfile::write(copy.path.c_str(), "w", file.getBuffer());
  if (error)
    return fail("cannot write a temporary file: " + error.message());

  Reader reader = findReader(name);
  if (reader.otherPyTorch)
    return fail(reader.needs + " (installed: " + *reader.otherPyTorch + ")");
  llvm::append_range(reader.command, inputs.getFlags());
  reader.command.push_back(("--name=" + name).str());
  if (strict)
    reader.command.emplace_back("--strict");
  std::array<std::optional<StringRef>, 3> redirects{
      isRegular ? name : copy.path.str(), bytecode.path.str(), std::nullopt};
  int status = llvm::sys::ExecuteAndWait(
      reader.command.front(), llvm::to_vector_of<StringRef>(reader.command),
      /*Env=*/std::nullopt, redirects);
  if (status == kReaderHasExplained)
    return nullptr;
  if (status != 0)
    return fail("the reader did not run: " + reader.needs);
  return parseSourceFile<ModuleOp>(bytecode.path, &context);
}
