//===- Driver.cpp - The CUDA driver, found at run time --------------------===//

#include "Driver.h"

#include "../Error.h"
#include "../Fork.h"

#include <dlfcn.h>

using namespace qtensor::runtime;
using namespace qtensor::runtime::cuda;

template <typename Function>
static void lookUp(void *library, const char *name, Function *&function) {
  function = reinterpret_cast<Function *>(dlsym(library, name));
  if (!function)
    throw Error(QT_UNSUPPORTED, "the CUDA driver has no function {}", name);
}

static std::string describeResult(const Driver &driver, CUresult result) {
  const char *name = nullptr, *text = nullptr;
  if (driver.cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      driver.cuGetErrorString(result, &text) != CUDA_SUCCESS)
    return std::format("CUDA error {}", static_cast<int>(result));
  return std::format("{} ({})", text, name);
}

static std::string describeVersion(int version) {
  return std::format("{}.{}", version / 1000, version % 1000 / 10);
}

static Driver openDriver() {
  // It is never closed, since the driver starts threads of its own.
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Error(QT_UNSUPPORTED, "there is no CUDA driver ({})", dlerror());

  // An old driver lacks some of the functions, but its age is the better error.
  Driver driver{};
  driver.generation = getGeneration();
  int version = 0;
  lookUp(library, "cuDriverGetVersion", driver.cuDriverGetVersion);
  if (driver.cuDriverGetVersion(&version) == CUDA_SUCCESS &&
      version < kMinDriverVersion)
    throw Error(QT_UNSUPPORTED,
                "the CUDA driver is too old: it supports CUDA {}, and qtensor "
                "needs {} or later",
                describeVersion(version), describeVersion(kMinDriverVersion));
#define QT_LOOK_UP(name, parameters) lookUp(library, #name, driver.name);
  QT_CUDA_FUNCTIONS(QT_LOOK_UP)
#undef QT_LOOK_UP

  int count = 0;
  CUresult result = driver.cuInit(0);
  if (result == CUDA_SUCCESS)
    result = driver.cuDeviceGetCount(&count);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NO_DEVICE)
    throw Error(QT_UNSUPPORTED, "the CUDA driver does not start: {}",
                describeResult(driver, result));
  if (count == 0)
    throw Error(QT_UNSUPPORTED, "there is no CUDA device");
  return driver;
}

static const Driver &getOpenedDriver() {
  static const Driver driver = openDriver();
  return driver;
}

bool cuda::isDriverInherited() {
  return getOpenedDriver().generation != getGeneration();
}

const Driver &cuda::getDriver() {
  if (isDriverInherited())
    throw Error(QT_UNSUPPORTED,
                "CUDA cannot be used in a child that was forked after its "
                "parent had loaded a CUDA model; start workers with 'spawn', "
                "or load the model after the fork");
  return getOpenedDriver();
}

static qt_status getStatus(CUresult result) {
  switch (result) {
  case CUDA_ERROR_OUT_OF_MEMORY:
    return QT_OUT_OF_RESOURCES;
  case CUDA_ERROR_DEVICE_UNAVAILABLE:
  case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
  case CUDA_ERROR_JIT_COMPILATION_DISABLED:
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    return QT_UNSUPPORTED;
  case CUDA_ERROR_INVALID_PTX:
  case CUDA_ERROR_NOT_FOUND:
    return QT_BAD_MODEL;
  default:
    return QT_DEVICE_ERROR;
  }
}

void cuda::check(CUresult result, std::string_view action,
                 std::string_view log) {
  if (result != CUDA_SUCCESS)
    throw Error(getStatus(result), "cannot {}: {}{}{}", action,
                describeResult(getDriver(), result), log.empty() ? "" : "\n",
                log);
}
