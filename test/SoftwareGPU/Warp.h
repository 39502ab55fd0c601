//===- Warp.h - The state that instructions act on --------------*- C++ -*-===//

#ifndef QTENSOR_TEST_SOFTWAREGPU_WARP_H
#define QTENSOR_TEST_SOFTWAREGPU_WARP_H

#include "DeviceMemory.h"
#include "Fault.h"
#include "Kernel.h"

#include <array>
#include <bit>
#include <deque>
#include <span>

namespace qtensor::softgpu {

constexpr unsigned kLanes = 32;

/// A bit for each lane.
using Mask = uint32_t;

/// 32 bits for each lane. A 64-bit register is two rows, the low halves first.
/// Above a narrower register, such as a predicate, the bits mean nothing.
struct alignas(64) Row {
  uint32_t lanes[kLanes];
};

template <typename T>
T getLane(const Row *rows, unsigned lane) {
  uint32_t low = rows[0].lanes[lane];
  if constexpr (sizeof(T) == 8)
    return std::bit_cast<T>(uint64_t(rows[1].lanes[lane]) << 32 | low);
  else if constexpr (sizeof(T) == 4)
    return std::bit_cast<T>(low);
  else
    return T(low);
}

template <typename T>
void setLane(Row *rows, unsigned lane, T value) {
  if constexpr (sizeof(T) == 8) {
    rows[0].lanes[lane] = std::bit_cast<uint64_t>(value);
    rows[1].lanes[lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (sizeof(T) == 4) {
    rows[0].lanes[lane] = std::bit_cast<uint32_t>(value);
  } else {
    rows[0].lanes[lane] = value;
  }
}

/// One lane's `cp.async`, which has not yet arrived.
struct PendingCopy {
  std::array<uint8_t, 16> data;
  uint8_t *destination;
  uint32_t group;
  uint8_t size;
  uint8_t lane;
};

/// A `wgmma` that no wait has covered yet, and the factors that it found.
struct PendingProduct {
  uint64_t lhsDescriptor, rhsDescriptor;
  std::vector<uint8_t> factors;
  uint32_t numColumns;
  uint32_t group;
  uint32_t line;
};

/// Lanes that are at the same instruction.
struct Path {
  uint32_t next;
  Mask lanes;
};

struct Warp {
  DeviceMemory *memory;
  std::span<uint8_t> shared;
  Row *rows;
  /// Its place in the block.
  unsigned index;

  /// The lanes that have not exited, and those that run this instruction.
  Mask live = 0, active = 0;
  /// The lanes that may be running beside the kernel in front.
  Mask early = 0;
  /// Where the lanes are that are not running.
  std::vector<Path> paths = {};

  std::vector<PendingCopy> copies = {};
  std::array<uint32_t, kLanes> numCopyGroups = {};

  std::deque<PendingProduct> products = {};
  /// The number of the group that the next `wgmma` joins.
  uint32_t productGroup = 1;
  /// For each row, the last group that accumulated into it.
  std::vector<uint32_t> rowGroups = {};
  bool hasProductFence = false;
  /// Whether a copy has arrived since the last `fence.proxy.async`.
  bool needsProxyFence = false;

  const Row *get(const Instruction &instruction, unsigned operand) const {
    return rows + instruction.operands[operand];
  }

  /// Sets a row in the active lanes.
  void set(Slot slot, const Row &value) {
    if (active == live)
      rows[slot] = value;
    else
      blend(slot, value);
  }
  void blend(Slot slot, const Row &value);

  template <typename Function>
  void forEachActive(Function function) const {
    for (Mask rest = active; rest; rest &= rest - 1)
      function(std::countr_zero(rest));
  }

  /// Checks an access to shared memory. `size` is a power of two.
  uint8_t *getShared(uint32_t address, uint32_t size) const {
    uint32_t offset = address - kSharedBase;
    if (uint64_t(offset) + size > shared.size())
      fail(IllegalAddress, "%u bytes at offset %d of %zu of shared memory",
           size, int(offset), shared.size());
    if (address & (size - 1))
      fail(MisalignedAddress, "%u misaligned bytes at shared offset %u", size,
           offset);
    return shared.data() + offset;
  }
};

/// Fails if `instruction` uses the result of a `wgmma` that is still pending.
void checkAccumulators(Warp &warp, const Instruction &instruction);

} // namespace qtensor::softgpu

#endif // QTENSOR_TEST_SOFTWAREGPU_WARP_H
