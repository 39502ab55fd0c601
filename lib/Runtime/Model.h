//===- Model.h - A loaded .qtm file, and its entries ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_MODEL_H
#define QTENSOR_LIB_RUNTIME_MODEL_H

#include "CPU/KernelLibrary.h"
#include "CUDA/Module.h"
#include "ModelFile.h"
#include "State/StateLayout.h"

#include <optional>
#include <vector>

namespace qtensor::runtime {

/// What all entries of a file share: its bytes, its code and its states.
class Package {
public:
  enum class Use { Run, Inspect };

  /// Takes the best variant that this machine can run. To inspect the file, it
  /// takes the best of all, and loads no code.
  Package(ModelFile file, Use use);

  const ModelFile &getFile() const { return file; }
  uint32_t getVariantIndex() const { return variantIndex; }
  bool canRun() const { return library || binary; }
  /// At most one of these is not null.
  const KernelLibrary *getLibrary() const {
    return library ? &*library : nullptr;
  }
  const cuda::Binary *getCUDABinary() const {
    return binary ? &*binary : nullptr;
  }
  std::span<const StateLayout> getStates() const { return states; }

private:
  void loadBestVariant();
  /// Throws `QT_UNSUPPORTED` if this machine cannot run `variant`.
  void load(const qtm::Variant &variant);

  ModelFile file;
  uint32_t variantIndex = 0;
  std::optional<KernelLibrary> library;
  std::optional<cuda::Binary> binary;
  std::vector<StateLayout> states;
};

/// One entry of a package.
class Model {
public:
  Model(const Package &package, const qtm::Program &program);

  const Package &getPackage() const { return package; }
  std::string_view getBytes() const { return package.getFile().getBytes(); }
  const qtm::Program &getProgram() const { return program; }
  const qtm::Variant &getVariant() const { return variant; }
  bool hasLoops() const { return loops; }
  /// Returns the kernel of each of a CPU variant's launches.
  const std::vector<Kernel> &getKernels() const { return kernels; }
  /// Returns null unless the model runs on a GPU.
  const cuda::Module *getCUDAModule() const {
    return cudaModule ? &*cudaModule : nullptr;
  }

  std::string_view getData(const qtm::Extent &extent) const {
    return package.getFile().getData().substr(extent.offset(), extent.size());
  }

private:
  const Package &package;
  const qtm::Program &program;
  const qtm::Variant &variant;
  bool loops = false;
  std::vector<Kernel> kernels;
  std::optional<cuda::Module> cudaModule;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_MODEL_H
