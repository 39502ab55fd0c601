//===- StateMemory.h - An instance's bytes ----------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_STATE_STATEMEMORY_H
#define QTENSOR_LIB_RUNTIME_STATE_STATEMEMORY_H

#include "../CUDA/Device.h"
#include "StateLayout.h"

#include <optional>

namespace qtensor::runtime {

/// Memory on the host or on a GPU. On the host, a page takes room only once it
/// has been written to.
class StateMemory {
public:
  StateMemory(size_t size, std::optional<cuda::Device> device);
  StateMemory(const StateMemory &) = delete;
  StateMemory &operator=(const StateMemory &) = delete;
  ~StateMemory();

  /// Returns the address that kernels use.
  char *data() const { return bytes; }

  /// Queues a copy of `runs` to `offset`, from memory of the same device.
  void copy(size_t offset, const char *from, Runs runs);
  /// Queues the filling of a state with zeros, as far as `shape` reaches.
  void clear(const StateLayout &layout, const PerAxis &shape);
  /// Waits for what those have queued.
  void finish() const;

  /// Calls `visit` on `count` bytes from `offset` on, in host memory. Those of
  /// a GPU are fetched, and sent back if `isWritten`.
  void onHost(size_t offset, size_t count, bool isWritten,
              const std::function<void(char *)> &visit) const;

private:
  size_t size;
  std::optional<cuda::Device> device;
  cuda::DeviceMemory onDevice;
  char *bytes = nullptr;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_STATE_STATEMEMORY_H
