//===- DeviceMemory.h - A device's allocations ------------------*- C++ -*-===//

#ifndef QTENSOR_TEST_SOFTWAREGPU_DEVICEMEMORY_H
#define QTENSOR_TEST_SOFTWAREGPU_DEVICEMEMORY_H

#include <cstdint>
#include <map>

namespace qtensor::softgpu {

/// Fills memory with bytes that do not look like a result.
void fillWithGarbage(void *data, uint64_t size);

struct Allocation {
  uint64_t address = 0;
  uint64_t size = 0;
  /// Whether a kernel has ever stored to it. If none has, it is a constant.
  bool isWritten = false;

  bool contains(uint64_t start, uint64_t bytes) const {
    return start - address < size && bytes <= size - (start - address);
  }
};

/// Device memory is host memory, at the same addresses.
class DeviceMemory {
public:
  uint64_t allocate(uint64_t size);
  /// Returns the size that it had.
  uint64_t free(uint64_t address);

  /// Returns the allocation that holds all of a range, or null.
  Allocation *find(uint64_t address, uint64_t size);

  uint64_t getNumBytes() const { return numBytes; }

private:
  std::map<uint64_t, Allocation> allocations;
  uint64_t numBytes = 0;
};

} // namespace qtensor::softgpu

#endif // QTENSOR_TEST_SOFTWAREGPU_DEVICEMEMORY_H
