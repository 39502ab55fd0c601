//===- Device.cpp - A GPU, and objects that live on it --------------------===//

#include "Device.h"

#include "../Error.h"

#include <algorithm>
#include <charconv>

using namespace qtensor::runtime;
using namespace qtensor::runtime::cuda;

bool cuda::isForCUDA(const qtm::Variant &variant) {
  return std::any_of(variant.features()->begin(), variant.features()->end(),
                     [](const flatbuffers::String *feature) {
                       return feature->string_view().starts_with("cuda:");
                     });
}

static int getAttribute(CUdevice device, int attribute) {
  int value = 0;
  check(getDriver().cuDeviceGetAttribute(&value, attribute, device),
        "query the CUDA device");
  return value;
}

static void requireFeature(CUdevice device, std::string_view target,
                           std::string_view feature) {
  constexpr std::string_view kPrefix = "cuda:sm_";
  int needed = 0;
  std::string_view suffix = feature;
  if (feature.starts_with(kPrefix))
    suffix = {
        std::from_chars(feature.begin() + kPrefix.size(), feature.end(), needed)
            .ptr,
        feature.end()};
  bool isExact = suffix == "a";
  if (!suffix.empty() && !isExact)
    throw Error(QT_UNSUPPORTED, "{} needs the unknown feature {}", target,
                feature);

  int actual =
      getAttribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
      getAttribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (isExact ? actual == needed : actual >= needed)
    return;
  std::array<char, 256> name{};
  getDriver().cuDeviceGetName(name.data(), name.size() - 1, device);
  throw Error(QT_UNSUPPORTED,
              "{} needs compute capability {}.{}{}, but CUDA device {} ({}) "
              "has {}.{}",
              target, needed / 10, needed % 10, isExact ? "" : " or later",
              device, name.data(), actual / 10, actual % 10);
}

static thread_local std::optional<int> chosenOrdinal;

void Device::choose(std::optional<int> ordinal) { chosenOrdinal = ordinal; }

Device Device::open(const qtm::Variant &variant) {
  const Driver &driver = getDriver();
  Device device;
  if (chosenOrdinal) {
    if (driver.cuDeviceGet(&device.ordinal, *chosenOrdinal) != CUDA_SUCCESS)
      throw Error(QT_INVALID_ARGUMENT, "there is no CUDA device {}",
                  *chosenOrdinal);
  } else if (driver.cuCtxGetDevice(&device.ordinal) != CUDA_SUCCESS) {
    check(driver.cuDeviceGet(&device.ordinal, 0), "find a CUDA device");
  }
  for (const flatbuffers::String *feature : *variant.features())
    requireFeature(device.ordinal, variant.target()->string_view(),
                   feature->string_view());
  // Like the CUDA runtime, this keeps the context until the process ends, since
  // the next model would take far longer to make another than to load.
  check(driver.cuDevicePrimaryCtxRetain(&device.context, device.ordinal),
        std::format("open CUDA device {}", device.ordinal));
  return device;
}

DeviceScope::DeviceScope(Device device) {
  // Only a driver that has shut down fails here, and then so does the next
  // call.
  const Driver &driver = getDriver();
  CUcontext current = nullptr;
  driver.cuCtxGetCurrent(&current);
  isPushed = current != device.context &&
             driver.cuCtxPushCurrent_v2(device.context) == CUDA_SUCCESS;
}

DeviceScope::~DeviceScope() {
  CUcontext popped = nullptr;
  if (isPushed)
    getDriver().cuCtxPopCurrent_v2(&popped);
}

DeviceMemory cuda::allocate(Device device, size_t size,
                            std::string_view purpose) {
  CUdeviceptr address = 0;
  // The driver refuses a size of zero.
  check(getDriver().cuMemAlloc_v2(&address, std::max<size_t>(size, 1)),
        std::format("allocate {} bytes for {} on CUDA device {}", size, purpose,
                    device.ordinal));
  return {device, address};
}

Stream cuda::createStream(Device device) {
  CUstream stream = nullptr;
  check(getDriver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING),
        "create a CUDA stream");
  return {device, stream};
}

Event cuda::createEvent(Device device, unsigned flags) {
  CUevent event = nullptr;
  check(getDriver().cuEventCreate(&event, flags), "create a CUDA event");
  return {device, event};
}

void cuda::copy(CUdeviceptr to, CUdeviceptr from, size_t size,
                CUstream stream) {
  if (size != 0)
    check(getDriver().cuMemcpyAsync(to, from, size, stream),
          "copy to or from the CUDA device");
}

void cuda::copyRows(Rows to, Rows from, size_t width, size_t count) {
  if (count == 1)
    return copy(to.start, from.start, width, /*stream=*/nullptr);
  auto describe = [](Rows rows) {
    CUDA_MEMCPY2D::End end{};
    end.memoryType = CU_MEMORYTYPE_DEVICE;
    end.device = rows.start;
    end.pitch = rows.pitch;
    return end;
  };
  CUDA_MEMCPY2D rows{describe(from), describe(to), width, count};
  check(getDriver().cuMemcpy2DUnaligned_v2(&rows),
        "copy within the CUDA device");
}

void cuda::synchronize(CUstream stream) {
  check(getDriver().cuStreamSynchronize(stream),
        "finish the work on the CUDA device");
}
