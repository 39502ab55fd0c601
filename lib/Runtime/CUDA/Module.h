//===- Module.h - A model's kernels and weights on a GPU --------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CUDA_MODULE_H
#define QTENSOR_LIB_RUNTIME_CUDA_MODULE_H

#include "Device.h"

#include <map>
#include <vector>

namespace qtensor::runtime::cuda {

/// The code and the weights of all entries, on a device. It is immutable.
class Binary {
public:
  /// `data` is the file's data section, which `root` has been checked for.
  Binary(const qtm::Program &root, uint32_t variantIndex,
         std::string_view data);

  Device getDevice() const { return device; }
  CUfunction getKernel(const qtm::Launch &launch) const {
    return kernels.at(launch.kernel()->string_view()).function;
  }
  const CUdeviceptr &getConstant(uint32_t index) const {
    return constants[index];
  }

private:
  struct Kernel {
    CUfunction function = nullptr;
    /// Launches that share a kernel need not ask for the same shared memory.
    uint32_t mostSharedBytes = 0;
  };

  void loadCode(const char *ptx);
  void loadKernel(const qtm::Launch &launch);
  void uploadConstants(const qtm::Variant &variant, std::string_view data);

  Device device;
  Owned<CUmodule, &Driver::cuModuleUnload> code;
  std::map<std::string_view, Kernel> kernels;
  DeviceMemory weights;
  std::vector<CUdeviceptr> constants;
};

/// One entry of a binary. It is immutable, and shared by all of its contexts.
class Module {
public:
  Module(const Binary &binary, const qtm::Variant &variant);

  Device getDevice() const { return binary.getDevice(); }
  const qtm::Variant &getVariant() const { return variant; }
  CUfunction getKernel(uint32_t launch) const { return kernels[launch]; }
  const CUdeviceptr &getConstant(uint32_t index) const {
    return binary.getConstant(index);
  }

private:
  const Binary &binary;
  const qtm::Variant &variant;
  std::vector<CUfunction> kernels;
};

} // namespace qtensor::runtime::cuda

#endif // QTENSOR_LIB_RUNTIME_CUDA_MODULE_H
