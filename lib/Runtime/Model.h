//===- Model.h - A loaded and checked .qtm file -----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_MODEL_H
#define QTENSOR_LIB_RUNTIME_MODEL_H

#include "CPU/KernelLibrary.h"
#include "CUDA/Module.h"
#include "Memory.h"
#include "Verifier.h"

#include <optional>
#include <vector>

namespace qtensor::runtime {

class Model {
public:
  enum class Use { Run, Inspect };

  /// Checks all of `file` before it loads any code from it. To inspect it, this
  /// loads none.
  Model(Memory file, Use use);

  static Memory readFile(const char *path);

  std::string_view getBytes() const { return file.view(); }
  const qtm::Program &getProgram() const { return *sections.program; }
  bool canRun() const { return library || cudaModule; }
  /// Returns the best variant that this machine can run, or if the model is
  /// only inspected, the best of all.
  const qtm::Variant &getVariant() const { return *variant; }
  /// Returns the kernel of each of a CPU variant's launches.
  const std::vector<Kernel> &getKernels() const { return kernels; }
  /// Returns null unless the model runs on a GPU.
  const cuda::Module *getCUDAModule() const {
    return cudaModule ? &*cudaModule : nullptr;
  }

  std::string_view getData(const qtm::Extent &extent) const {
    return sections.data.substr(extent.offset(), extent.size());
  }

private:
  void loadBestVariant();
  /// Throws `QT_UNSUPPORTED` if this machine cannot run `variant`.
  void loadVariant();

  Memory file;
  Sections sections;
  const qtm::Variant *variant = nullptr;
  std::optional<KernelLibrary> library;
  std::vector<Kernel> kernels;
  std::optional<cuda::Module> cudaModule;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_MODEL_H
