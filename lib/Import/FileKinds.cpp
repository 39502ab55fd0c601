//===- FileKinds.cpp - Files that are mistaken for models -----------------===//

#include "qtensor/Import/FileKinds.h"

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace {
struct FileKind {
  StringRef name;
  StringRef extension;
  StringRef magic = {};
  size_t offset = 0;
};
} // namespace

constexpr FileKind kForeignKinds[] = {
    {"an ONNX model", ".onnx"},
    {"a TensorFlow graph", ".pb"},
    {"a Keras model", ".keras"},
    {"a TensorFlow Lite model", ".tflite", "TFL3", 4},
    {"an ExecuTorch program", ".pte", "ET12", 4},
    {"a GGUF model", ".gguf", "GGUF"},
    {"an HDF5 file, as Keras writes", ".h5", "\x89HDF"},
    {"a NumPy array", ".npy", "\x93NUMPY"},
    {"a safetensors file, with weights but no model", ".safetensors", "{\"", 8},
};

std::optional<std::string>
qtensor::explainForeignFile(llvm::MemoryBufferRef file) {
  StringRef contents = file.getBuffer();
  // The header of a zip archive, as PyTorch writes, may hold any bytes.
  bool isZip = contents.starts_with("PK");
  if (contents.starts_with("\x89QTM"))
    return "this is a compiled .qtm file; run it with qt.load or qt-run";
  std::string extension =
      llvm::sys::path::extension(file.getBufferIdentifier()).lower();
  for (const FileKind &kind : kForeignKinds)
    if (extension == kind.extension ||
        (!isZip && !kind.magic.empty() &&
         contents.substr(kind.offset).starts_with(kind.magic)))
      return ("this is " + kind.name +
              ", which qtensor does not read; give it the PyTorch model, or a "
              "file from torch.export.save or torch.jit.save")
          .str();
  return std::nullopt;
}
