//===- Transfers.cpp - Loads, stores and asynchronous copies --------------===//

#include "Warp.h"

#include <cinttypes>
#include <cstring>

namespace qtensor::softgpu {
namespace {

/// The addresses in global memory that one instruction names.
class GlobalAccess {
public:
  GlobalAccess(Warp &warp, const Instruction &instruction, unsigned operand,
               bool isStore)
      : warp(warp), base(warp.get(instruction, operand)),
        offset(getLane<uint64_t>(warp.get(instruction, operand + 1), 0)),
        isStore(isStore) {}

  uint8_t *get(unsigned lane, uint32_t size) { return get(lane, size, size); }

  uint8_t *get(unsigned lane, uint32_t size, uint32_t alignment) {
    uint64_t address = getLane<uint64_t>(base, lane) + offset;
    if (address & (alignment - 1))
      fail(MisalignedAddress, "%u misaligned bytes at %#" PRIx64, alignment,
           address);
    if (size && !last.contains(address, size))
      findAllocation(address, size);
    return reinterpret_cast<uint8_t *>(address);
  }

private:
  void findAllocation(uint64_t address, uint32_t size) {
    Allocation *allocation = warp.memory->find(address, size);
    if (!allocation)
      fail(IllegalAddress, "%u bytes at %#" PRIx64 " are in no allocation",
           size, address);
    allocation->isWritten |= isStore;
    if (allocation->isWritten && (warp.early & warp.active))
      fail(LaunchFailed, "%s before griddepcontrol.wait",
           isStore ? "a store" : "a load of memory that kernels write");
    last = *allocation;
  }

  Warp &warp;
  const Row *base;
  uint64_t offset;
  bool isStore;
  Allocation last;
};

/// The same for shared memory.
class SharedAccess {
public:
  SharedAccess(Warp &warp, const Instruction &instruction, unsigned operand,
               bool /*isStore*/)
      : warp(warp), base(warp.get(instruction, operand)),
        offset(getLane<uint32_t>(warp.get(instruction, operand + 1), 0)) {}

  uint8_t *get(unsigned lane, uint32_t size) const {
    return warp.getShared(getLane<uint32_t>(base, lane) + offset, size);
  }

private:
  const Warp &warp;
  const Row *base;
  uint32_t offset;
};

} // namespace

template <typename Access, typename T>
static void load(Warp &warp, const Instruction &instruction) {
  unsigned count = instruction.variant;
  Access access(warp, instruction, count, /*isStore=*/false);
  // All addresses come first, since a result may replace its own.
  const uint8_t *sources[kLanes];
  warp.forEachActive([&](unsigned lane) {
    sources[lane] = access.get(lane, count * sizeof(T));
  });
  for (unsigned i = 0; i < count; ++i) {
    Row *result = warp.rows + instruction.operands[i];
    warp.forEachActive([&](unsigned lane) {
      T value;
      std::memcpy(&value, sources[lane] + i * sizeof(T), sizeof(T));
      setLane(result, lane, value);
    });
  }
}

template <typename Access, typename T>
static void store(Warp &warp, const Instruction &instruction) {
  unsigned count = instruction.variant;
  Access access(warp, instruction, 0, /*isStore=*/true);
  uint8_t *destinations[kLanes];
  warp.forEachActive([&](unsigned lane) {
    destinations[lane] = access.get(lane, count * sizeof(T));
  });
  for (unsigned i = 0; i < count; ++i) {
    const Row *source = warp.get(instruction, 2 + i);
    warp.forEachActive([&](unsigned lane) {
      T value = getLane<T>(source, lane);
      std::memcpy(destinations[lane] + i * sizeof(T), &value, sizeof(T));
    });
  }
}

template <typename T>
static void loadParameter(Warp &warp, const Instruction &instruction) {
  uint32_t offset = getLane<uint32_t>(warp.get(instruction, 2), 0);
  if (offset >= 8 || offset % sizeof(T))
    fail(IllegalAddress, "offset %u of a parameter", offset);
  T value = getLane<uint64_t>(warp.get(instruction, 1), 0) >> 8 * offset;
  Row *result = warp.rows + instruction.operands[0];
  warp.forEachActive([&](unsigned lane) { setLane(result, lane, value); });
}

/// Each group of eight lanes names the 16-byte rows of one matrix.
static void loadMatrices(Warp &warp, const Instruction &instruction) {
  if (warp.active != ~Mask(0))
    fail(IllegalInstruction, "ldmatrix needs 32 lanes");
  unsigned count = instruction.variant;
  SharedAccess access(warp, instruction, count, /*isStore=*/false);
  Row matrices[4];
  for (unsigned lane = 0; lane < 8 * count; ++lane)
    std::memcpy(&matrices[lane / 8].lanes[lane % 8 * 4], access.get(lane, 16),
                16);
  for (unsigned i = 0; i < count; ++i)
    warp.set(instruction.operands[i], matrices[i]);
}

/// Each lane takes the value of the one whose number differs in the given bits.
static void exchangeLanes(Warp &warp, const Instruction &instruction) {
  Row result;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    auto get = [&](unsigned operand, unsigned from) {
      return getLane<uint32_t>(warp.get(instruction, operand), from);
    };
    if (warp.active != ~Mask(0) || get(3, lane) != kLanes - 1 ||
        get(4, lane) != ~Mask(0))
      fail(IllegalInstruction, "shfl needs 32 lanes");
    result.lanes[lane] = get(1, (lane ^ get(2, lane)) % kLanes);
  }
  warp.set(instruction.operands[0], result);
}

/// A copy may land at any time until the wait that covers it. So it destroys
/// the old contents at once, and delivers the new ones at the last moment.
static void startCopy(Warp &warp, const Instruction &instruction) {
  SharedAccess destinations(warp, instruction, 0, /*isStore=*/true);
  GlobalAccess sources(warp, instruction, 2, /*isStore=*/false);
  uint32_t size = getLane<uint32_t>(warp.get(instruction, 4), 0);
  if (size < instruction.variant || size > 16 || !std::has_single_bit(size))
    fail(IllegalInstruction, "a cp.async of %u bytes", size);
  warp.forEachActive([&](unsigned lane) {
    uint32_t sourceSize = getLane<uint32_t>(warp.get(instruction, 5), lane);
    if (sourceSize > size)
      fail(IllegalInstruction, "a source of %u bytes for a cp.async of %u",
           sourceSize, size);
    PendingCopy &copy = warp.copies.emplace_back();
    copy.destination = destinations.get(lane, size);
    copy.group = warp.numCopyGroups[lane];
    copy.size = size;
    copy.lane = lane;
    const uint8_t *source = sources.get(lane, sourceSize, size);
    if (sourceSize)
      std::memcpy(copy.data.data(), source, sourceSize);
    std::memset(copy.destination, 0xA5, size);
  });
}

static void commitCopies(Warp &warp, const Instruction &) {
  warp.forEachActive([&](unsigned lane) { ++warp.numCopyGroups[lane]; });
}

static void finishCopies(Warp &warp, uint32_t numGroupsLeft) {
  std::erase_if(warp.copies, [&](const PendingCopy &copy) {
    if (!(warp.active >> copy.lane & 1) ||
        warp.numCopyGroups[copy.lane] - copy.group <= numGroupsLeft)
      return false;
    std::memcpy(copy.destination, copy.data.data(), copy.size);
    warp.needsProxyFence = true;
    return true;
  });
}

template <typename T>
static void addAccesses(Operations &operations, std::string_view letters) {
  constexpr bool isSigned = std::is_signed_v<T>, isNarrow = sizeof(T) < 8;
  using Bits = std::make_unsigned_t<T>;
  for (char letter : letters) {
    std::string type = std::string{'.', letter} + std::to_string(8 * sizeof(T));
    operations["ld.param" + type] = {loadParameter<T>, 3,       Kind::Plain, 0,
                                     isNarrow,         isSigned};
    for (unsigned count = 1; count <= 4 && count * sizeof(T) <= 16;
         count *= 2) {
      std::string shape =
          count == 1 ? type : ".v" + std::to_string(count) + type;
      auto add = [&](const char *opcode, Handler run) {
        unsigned numNarrow = isNarrow && opcode[0] == 'l' ? count : 0;
        operations[opcode + shape] = {run,   count + 2, Kind::Plain,
                                      count, numNarrow, isSigned};
      };
      // Nothing here makes a generic address of anything but global memory.
      for (const char *opcode : {"ld", "ld.global", "ld.global.nc"})
        add(opcode, load<GlobalAccess, T>);
      for (const char *opcode : {"st", "st.global"})
        add(opcode, store<GlobalAccess, Bits>);
      add("ld.shared", load<SharedAccess, T>);
      add("st.shared", store<SharedAccess, Bits>);
    }
  }
}

void addTransfers(Operations &operations) {
  addAccesses<uint8_t>(operations, "bu");
  addAccesses<uint16_t>(operations, "bu");
  addAccesses<uint32_t>(operations, "buf");
  addAccesses<uint64_t>(operations, "busf");
  addAccesses<int8_t>(operations, "s");
  addAccesses<int16_t>(operations, "s");
  addAccesses<int32_t>(operations, "s");

  for (unsigned count : {1, 2, 4})
    operations["ldmatrix.sync.aligned.m8n8.x" + std::to_string(count) +
               ".shared.b16"] = {loadMatrices, count + 2, Kind::Collective,
                                 count};

  operations["shfl.sync.bfly.b32"] = {exchangeLanes, 5, Kind::Collective};

  // The variant is the smallest size.
  operations["cp.async.ca.shared.global"] = {startCopy, 6, Kind::Plain, 4};
  operations["cp.async.cg.shared.global"] = {startCopy, 6, Kind::Plain, 16};
  operations["cp.async.commit_group"] = {commitCopies};
  operations["cp.async.wait_group"] = {
      [](Warp &warp, const Instruction &instruction) {
        finishCopies(warp, getLane<uint32_t>(warp.get(instruction, 0), 0));
      },
      1};
  operations["cp.async.wait_all"] = {
      [](Warp &warp, const Instruction &instruction) {
        commitCopies(warp, instruction);
        finishCopies(warp, 0);
      }};
}

} // namespace qtensor::softgpu
