//===- Module.cpp - A model's kernels and weights on a GPU ----------------===//

#include "Module.h"

#include <format>

using namespace qtensor::runtime;
using namespace qtensor::runtime::cuda;

Module::Module(const Binary &binary, const qtm::Variant &variant)
    : binary(binary), variant(variant) {
  for (const qtm::Launch *launch : *variant.launches())
    kernels.push_back(binary.getKernel(*launch));
}

Binary::Binary(const qtm::Program &root, uint32_t variantIndex,
               std::string_view data) {
  const qtm::Variant &variant = *root.variants()->Get(variantIndex);
  device = Device::open(variant);
  DeviceScope scope(device);
  loadCode(data.data() + variant.code()->offset());
  for (const qtm::Program *entry : qtm::getEntries(root))
    for (const qtm::Launch *launch :
         *entry->variants()->Get(variantIndex)->launches())
      loadKernel(*launch);
  uploadConstants(variant, data);
}

void Binary::loadCode(const char *ptx) {
  const Driver &driver = getDriver();
  std::array<char, 4096> log{};
  std::array options{CU_JIT_ERROR_LOG_BUFFER,
                     CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void *, 2> values{log.data(),
                               reinterpret_cast<void *>(log.size() - 1)};
  CUmodule loaded = nullptr;
  CUresult result = driver.cuModuleLoadDataEx(&loaded, ptx, options.size(),
                                              options.data(), values.data());
  check(result,
        result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION
            ? "load the model's PTX, for which the CUDA driver is too old"
            : "load the model's PTX",
        log.data());
  code = {device, loaded};
}

void Binary::loadKernel(const qtm::Launch &launch) {
  const Driver &driver = getDriver();
  const char *name = launch.kernel()->c_str();
  Kernel &kernel = kernels[launch.kernel()->string_view()];
  if (!kernel.function)
    check(driver.cuModuleGetFunction(&kernel.function, code.get(), name),
          std::format("load the kernel '{}'", name));
  uint32_t bytes = launch.grid()->shared_bytes();
  if (bytes <= kernel.mostSharedBytes)
    return;
  kernel.mostSharedBytes = bytes;
  check(driver.cuFuncSetAttribute(
            kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            static_cast<int>(bytes)),
        std::format("give the kernel '{}' {} bytes of shared memory", name,
                    bytes));
}

void Binary::uploadConstants(const qtm::Variant &variant,
                             std::string_view data) {
  uint64_t total = 0;
  for (const qtm::Extent *extent : *variant.constants())
    total += qtm::alignUp(extent->size(), kBufferAlignment);
  weights = allocate(device, total, "the weights");

  Stream stream = createStream(device);
  CUdeviceptr next = weights.get();
  for (const qtm::Extent *extent : *variant.constants()) {
    constants.push_back(next);
    copy(next, getAddress(data.data() + extent->offset()), extent->size(),
         stream.get());
    next += qtm::alignUp(extent->size(), kBufferAlignment);
  }
  synchronize(stream.get());
}
