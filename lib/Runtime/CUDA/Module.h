//===- Module.h - A model's kernels and weights on a GPU --------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CUDA_MODULE_H
#define QTENSOR_LIB_RUNTIME_CUDA_MODULE_H

#include "Device.h"

#include <vector>

namespace qtensor::runtime::cuda {

/// Immutable, and shared by all of a model's contexts.
class Module {
public:
  /// `data` is the file's data section, which `variant` has been checked for.
  Module(const qtm::Variant &variant, std::string_view data);

  Device getDevice() const { return device; }
  const qtm::Variant &getVariant() const { return variant; }
  CUfunction getKernel(uint32_t launch) const { return kernels[launch]; }
  const CUdeviceptr &getConstant(uint32_t index) const {
    return constants[index];
  }

private:
  void loadKernels(const char *ptx);
  void uploadConstants(std::string_view data);

  const qtm::Variant &variant;
  Device device;
  Owned<CUmodule, &Driver::cuModuleUnload> code;
  std::vector<CUfunction> kernels;
  DeviceMemory weights;
  std::vector<CUdeviceptr> constants;
};

} // namespace qtensor::runtime::cuda

#endif // QTENSOR_LIB_RUNTIME_CUDA_MODULE_H
