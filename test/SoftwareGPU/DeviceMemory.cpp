//===- DeviceMemory.cpp - A device's allocations --------------------------===//

#include "DeviceMemory.h"
#include "Fault.h"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdlib>
#include <cstring>

namespace qtensor::softgpu {

void fillWithGarbage(void *data, uint64_t size) {
  // A prime length, so that the rows of a tensor differ.
  static const auto pattern = [] {
    std::array<uint8_t, 4093> bytes;
    uint32_t state = 1;
    for (uint8_t &byte : bytes)
      byte = (state = state * 1664525 + 1013904223) >> 24;
    return bytes;
  }();
  for (uint64_t done = 0; done < size; done += pattern.size())
    std::memcpy(static_cast<char *>(data) + done, pattern.data(),
                std::min<uint64_t>(pattern.size(), size - done));
}

uint64_t DeviceMemory::allocate(uint64_t size) {
  if (size == 0)
    fail(InvalidValue, "an allocation of no bytes");
  // The gap keeps an overrun from landing in the next allocation.
  constexpr uint64_t kAlignment = 256, kGap = 4096;
  void *data;
  if (posix_memalign(&data, kAlignment, size + kGap) != 0)
    fail(OutOfMemory, "the host has no room for %" PRIu64 " bytes", size);
  fillWithGarbage(data, size);
  auto address = reinterpret_cast<uint64_t>(data);
  allocations[address] = {address, size};
  numBytes += size;
  return address;
}

uint64_t DeviceMemory::free(uint64_t address) {
  auto node = allocations.extract(address);
  if (!node)
    fail(InvalidValue, "no allocation starts at %#" PRIx64, address);
  numBytes -= node.mapped().size;
  std::free(reinterpret_cast<void *>(address));
  return node.mapped().size;
}

Allocation *DeviceMemory::find(uint64_t address, uint64_t size) {
  auto next = allocations.upper_bound(address);
  if (next == allocations.begin())
    return nullptr;
  Allocation &allocation = std::prev(next)->second;
  return allocation.contains(address, size) ? &allocation : nullptr;
}

} // namespace qtensor::softgpu
