//===- Device.h - A GPU, and objects that live on it ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CUDA_DEVICE_H
#define QTENSOR_LIB_RUNTIME_CUDA_DEVICE_H

#include "Driver.h"
#include "qtensor/Runtime/Format.h"

#include <optional>
#include <utility>

namespace qtensor::runtime::cuda {

/// Of the buffers that the runtime places, as of those that the driver does.
constexpr uint64_t kBufferAlignment = 256;

/// Whether `variant` holds PTX.
bool isForCUDA(const qtm::Variant &variant);

struct Device {
  /// Opens the device that the calling thread has chosen, or else its current
  /// one, or else the first. Throws `QT_UNSUPPORTED` unless that has the
  /// features that `variant` needs.
  static Device open(const qtm::Variant &variant);
  /// Sets the device that the calling thread opens from now on.
  static void choose(std::optional<int> ordinal);

  CUdevice ordinal = 0;
  /// The primary context, which the CUDA runtime and so PyTorch use too.
  CUcontext context = nullptr;
};

/// Makes a device's context current, and then restores the caller's. Whatever
/// else is declared here needs one, but for destruction.
class DeviceScope {
public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope &) = delete;
  DeviceScope &operator=(const DeviceScope &) = delete;
  ~DeviceScope();

private:
  bool isPushed = false;
};

/// Owns an object of the driver's, which its function `Destroy` frees.
template <typename T, CUresult (*Driver::*Destroy)(T)>
class Owned {
public:
  Owned() = default;
  Owned(Device device, T object) : device(device), object(object) {}
  Owned(Owned &&other) noexcept
      : device(other.device), object(other.release()) {}
  Owned &operator=(Owned other) noexcept {
    std::swap(device, other.device);
    std::swap(object, other.object);
    return *this;
  }
  ~Owned() {
    if (!object || isDriverInherited())
      return;
    // This fails once the process is exiting, when nothing needs freeing.
    DeviceScope scope(device);
    (getDriver().*Destroy)(object);
  }

  T get() const { return object; }
  T release() { return std::exchange(object, T()); }

private:
  Device device;
  T object{};
};

using DeviceMemory = Owned<CUdeviceptr, &Driver::cuMemFree_v2>;
using Stream = Owned<CUstream, &Driver::cuStreamDestroy_v2>;
using Event = Owned<CUevent, &Driver::cuEventDestroy_v2>;

/// `purpose`, such as "the weights", is for the error.
DeviceMemory allocate(Device device, size_t size, std::string_view purpose);
/// Returns a stream that neither waits for the default one nor holds it up.
Stream createStream(Device device);
Event createEvent(Device device, unsigned flags);

/// Host and device memory share one address space.
inline CUdeviceptr getAddress(const void *pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

/// Queues a copy. Either end may be in host memory.
void copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream);

/// Rows in device memory, each `pitch` bytes after the last.
struct Rows {
  CUdeviceptr start;
  size_t pitch;
};

/// Queues a copy of `count` rows of `width` bytes on the default stream.
void copyRows(Rows to, Rows from, size_t width, size_t count);

void synchronize(CUstream stream);

} // namespace qtensor::runtime::cuda

#endif // QTENSOR_LIB_RUNTIME_CUDA_DEVICE_H
