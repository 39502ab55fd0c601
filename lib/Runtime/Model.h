//===- Model.h - A loaded and checked .qtm file -----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_MODEL_H
#define QTENSOR_LIB_RUNTIME_MODEL_H

#include "KernelLibrary.h"
#include "Memory.h"
#include "qtensor/Runtime/Format.h"

#include <optional>
#include <vector>

namespace qtensor::runtime {

class Model {
public:
  /// Checks all of `file` before it loads any code from it.
  explicit Model(Memory file);

  static Memory readFile(const char *path);

  std::string_view getBytes() const { return file.view(); }
  const qtm::Program &getProgram() const { return *program; }
  /// Returns the best variant that this machine can run.
  const qtm::Variant &getVariant() const { return *variant; }
  /// Returns the kernel of each of the variant's launches.
  const std::vector<Kernel> &getKernels() const { return kernels; }

  std::string_view getData(const qtm::Extent &extent) const {
    return data.substr(extent.offset(), extent.size());
  }

private:
  void readHeader();
  void chooseVariant();
  void verifyIndices() const;

  Memory file;
  std::string_view data;
  const qtm::Program *program = nullptr;
  const qtm::Variant *variant = nullptr;
  std::optional<KernelLibrary> library;
  std::vector<Kernel> kernels;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_MODEL_H
