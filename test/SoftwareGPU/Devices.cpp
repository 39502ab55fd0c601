//===- Devices.cpp - Calls on devices, modules and memory -----------------===//

#include "Calls.h"

#include <cinttypes>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace qtensor::softgpu {

static std::mutex mutex;
static bool isInitialized = false;
static auto &memories = *new std::map<CUdevice, DeviceMemory>;
static Handles<CUfunction, Kernel> kernels("live kernels");
static Handles<CUmodule, std::map<std::string, CUfunction>>
    modules("live modules");

/// The stack of current contexts, each given by its device. It has no
/// destructor, since a client may call in while its thread exits.
static thread_local std::array<CUdevice, 16> contexts;
static thread_local size_t numContexts = 0;

/// Settings are read at each use, so that a test can change them as it goes.
static int64_t getSetting(const char *name, int64_t fallback) {
  const char *text = std::getenv(name);
  return text ? std::strtoll(text, nullptr, 10) : fallback;
}
static int getNumDevices() { return getSetting("SOFTGPU_DEVICES", 1); }
static int getVersion() { return getSetting("SOFTGPU_VERSION", 13000); }
static int getCapability() { return getSetting("SOFTGPU_CAPABILITY", 90); }

int64_t &getCounter(const std::string &name) {
  static auto &counters = *new std::map<std::string, int64_t>;
  return counters[name];
}

extern "C" [[gnu::visibility("default")]] int64_t
softgpu_count(const char *name) {
  std::lock_guard lock(mutex);
  return getCounter(name);
}

CUresult call(const char *name, const std::function<void()> &body) {
  std::lock_guard lock(mutex);
  ++getCounter(name);
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Fault &fault) {
    if (!fault.message.empty())
      std::fprintf(stderr, "software GPU: %s: %s\n", name,
                   fault.message.c_str());
    return CUresult(fault.status);
  }
}

static CUdevice getCurrentDevice() {
  if (numContexts == 0)
    fail(InvalidContext, "no context is current");
  return contexts[numContexts - 1];
}

CUresult callInContext(const char *name, const std::function<void()> &body) {
  return call(name, [&] {
    getCurrentDevice();
    body();
  });
}

DeviceMemory &getMemory() { return memories[getCurrentDevice()]; }
Kernel &getKernel(CUfunction function) { return kernels[function]; }

static CUdevice checkDevice(CUdevice device) {
  if (!isInitialized)
    fail(NotInitialized, "cuInit has not succeeded");
  if (device < 0 || device >= getNumDevices())
    fail(InvalidDevice, "there is no device %d", device);
  return device;
}

static CUcontext getContext(CUdevice device) {
  return reinterpret_cast<CUcontext>(intptr_t(device) + 1);
}

static CUresult describe(CUresult error, const char **result, bool isName) {
  switch (Status(error)) {
#define QT_DESCRIBE(status, value, name, text)                                 \
  case status:                                                                 \
    *result = isName ? "CUDA_" name : text;                                    \
    return CUDA_SUCCESS;
    QT_SOFTGPU_STATUSES(QT_DESCRIBE)
#undef QT_DESCRIBE
  }
  *result = nullptr;
  return CUresult(InvalidValue);
}

/// Returns the device whose memory holds `address`, or -1 for the host. Fails
/// if the range starts in an allocation and runs past its end.
static CUdevice locate(CUdeviceptr address, size_t size) {
  for (auto &[device, memory] : memories) {
    if (!memory.find(address, 1))
      continue;
    if (!memory.find(address, size))
      fail(InvalidValue, "%zu bytes at %#" PRIx64 " overrun their allocation",
           size, address);
    return device;
  }
  return -1;
}

extern "C" {

CUresult cuDriverGetVersion(int *version) {
  return call(__func__, [&] { *version = getVersion(); });
}

CUresult cuInit(unsigned flags) {
  return call(__func__, [&] {
    if (getNumDevices() == 0)
      throw Fault{NoDevice, ""};
    isInitialized = true;
  });
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  return describe(error, name, /*isName=*/true);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  return describe(error, text, /*isName=*/false);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return call(__func__, [&] { *device = checkDevice(ordinal); });
}

CUresult cuDeviceGetCount(int *count) {
  return call(__func__, [&] { *count = getNumDevices(); });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  return call(__func__, [&] {
    checkDevice(device);
    std::snprintf(name, length, "Software GPU");
  });
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
  return call(__func__, [&] {
    checkDevice(device);
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
      *value = getCapability() / 10;
    else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
      *value = getCapability() % 10;
    else
      fail(InvalidValue, "unknown attribute %d", attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return call(__func__, [&] { *context = getContext(checkDevice(device)); });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return call(__func__, [&] {
    *context = numContexts ? getContext(getCurrentDevice()) : nullptr;
  });
}

CUresult cuCtxGetDevice(CUdevice *device) {
  return call(__func__, [&] {
    // This is how a client asks whether there is a context, so it is silent.
    if (numContexts == 0)
      throw Fault{InvalidContext, ""};
    *device = getCurrentDevice();
  });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return call(__func__, [&] {
    if (numContexts == contexts.size())
      fail(InvalidValue, "too many contexts are pushed");
    CUdevice device = checkDevice(reinterpret_cast<intptr_t>(context) - 1);
    contexts[numContexts++] = device;
  });
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  return callInContext(__func__, [&] {
    --numContexts;
    if (context)
      *context = getContext(contexts[numContexts]);
  });
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            int *options, void **values) {
  return callInContext(__func__, [&] {
    if (getSetting("CUDA_DISABLE_PTX_JIT", 0))
      throw Fault{JITDisabled, ""};
    std::map<int, void *> given;
    for (unsigned i = 0; i < count; ++i)
      given[options[i]] = values[i];
    try {
      std::map<std::string, CUfunction> functions;
      for (Kernel &kernel : parseModule(static_cast<const char *>(image),
                                        getCapability(), getVersion())) {
        CUfunction &function = functions[kernel.name];
        function = kernels.add(std::move(kernel));
      }
      *module = modules.add(std::move(functions));
    } catch (const Fault &fault) {
      if (void *log = given[CU_JIT_ERROR_LOG_BUFFER])
        std::snprintf(
            static_cast<char *>(log),
            reinterpret_cast<size_t>(given[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]),
            "%s", fault.message.c_str());
      throw;
    }
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return callInContext(__func__, [&] {
    for (const auto &[name, function] : modules[module])
      kernels.remove(function);
    modules.remove(module);
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return callInContext(__func__, [&] {
    if (!modules[module].contains(name))
      fail(NotFound, "there is no kernel '%s'", name);
    *function = modules[module][name];
  });
}

CUresult cuFuncSetAttribute(CUfunction function, int attribute, int value) {
  return callInContext(__func__, [&] {
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
      fail(InvalidValue, "unknown attribute %d", attribute);
    // Code for sm_80 must also run on 8.6 and 8.9, which have the least.
    int limit = (getCapability() == 90 ? 227 : 99) << 10;
    if (value < 0 || value > limit)
      fail(InvalidValue, "%d bytes of shared memory, but a block has %d", value,
           limit);
    kernels[function].maxSharedBytes = value;
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
  return callInContext(__func__, [&] {
    uint64_t limit = getSetting("SOFTGPU_MEMORY", int64_t(4) << 30);
    if (size > limit || getMemory().getNumBytes() > limit - size)
      fail(OutOfMemory, "no room for %zu bytes", size);
    *address = getMemory().allocate(size);
    ++getCounter("live allocations");
    getCounter("live bytes") += size;
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return callInContext(__func__, [&] {
    getCounter("live bytes") -= getMemory().free(address);
    --getCounter("live allocations");
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size,
                       CUstream stream) {
  return callInContext(__func__, [&] {
    enqueue(stream, [=] {
      bool toHost = locate(to, size) < 0, fromHost = locate(from, size) < 0;
      if (toHost && fromHost)
        fail(InvalidValue, "neither address is on a device");
      getCounter(toHost     ? "bytes to host"
                 : fromHost ? "bytes from host"
                            : "bytes on device") += size;
      std::memmove(reinterpret_cast<void *>(to), reinterpret_cast<void *>(from),
                   size);
    });
  });
}

CUresult cuMemcpy2DUnaligned_v2(const CUDA_MEMCPY2D *copy) {
  return callInContext(__func__, [&] {
    size_t width = copy->WidthInBytes;
    auto findRow = [&](const CUDA_MEMCPY2D::End &end, size_t row) {
      CUdeviceptr start = end.device + (end.y + row) * end.pitch + end.xInBytes;
      if (end.memoryType != CU_MEMORYTYPE_DEVICE || locate(start, width) < 0)
        fail(InvalidValue, "a row is not on a device");
      if (end.pitch < width + end.xInBytes || end.pitch > INT32_MAX)
        fail(InvalidValue, "a pitch of %zu bytes", end.pitch);
      return reinterpret_cast<void *>(start);
    };
    for (size_t row = 0; row < copy->Height; ++row)
      std::memmove(findRow(copy->dst, row), findRow(copy->src, row), width);
    getCounter("bytes on device") += width * copy->Height;
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size,
                         CUstream stream) {
  return callInContext(__func__, [&] {
    if (locate(to, size) < 0)
      fail(InvalidValue, "the address is not on a device");
    enqueue(stream,
            [=] { std::memset(reinterpret_cast<void *>(to), byte, size); });
  });
}

CUresult cuPointerGetAttributes(unsigned count, int *attributes, void **values,
                                CUdeviceptr address) {
  return call(__func__, [&] {
    CUdevice device = locate(address, 1);
    for (unsigned i = 0; i < count; ++i) {
      auto *value = static_cast<int *>(values[i]);
      if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *value = device < 0 ? 0 : CU_MEMORYTYPE_DEVICE;
      else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *value = device;
      else
        fail(InvalidValue, "unknown attribute %d", attributes[i]);
    }
  });
}

} // extern "C"
} // namespace qtensor::softgpu
