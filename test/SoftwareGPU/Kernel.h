//===- Kernel.h - Decoded PTX -----------------------------------*- C++ -*-===//

#ifndef QTENSOR_TEST_SOFTWAREGPU_KERNEL_H
#define QTENSOR_TEST_SOFTWAREGPU_KERNEL_H

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace qtensor::softgpu {

struct Instruction;
struct Warp;

/// The index of a row of a warp's registers. Immediates, parameters and special
/// registers have rows too, so that all operands are read in the same way.
using Slot = uint32_t;

/// The slots that every kernel has. Parameters follow, with two rows each.
enum : Slot {
  ThreadIndex,
  LaneIndex,
  BlockIndex,
  BlockSize,
  GridSize,
  Carry,
  FirstParameter,
};

/// The address of dynamic shared memory. The first kilobyte is the system's.
constexpr uint32_t kSharedBase = 1024;

enum class Kind : uint8_t {
  Plain,
  /// A copy of one row, which the assembler is expected to remove.
  Move,
  Branch,
  // Those from here on need all the lanes of a warp.
  Collective,
  AsyncProduct,
  Barrier,
};

using Handler = void (*)(Warp &, const Instruction &);

/// What an opcode, with all its modifiers, means.
struct Operation {
  Handler run = nullptr;
  /// Each element of a vector counts, and an address is a base and an offset.
  unsigned numOperands = 0;
  Kind kind = Kind::Plain;
  /// Tells apart the opcodes that share a handler.
  uint32_t variant = 0;
  /// How many leading operands are results that may be narrower than their
  /// registers, as those of `ld` and `cvt` may. The handler fills 32 bits.
  unsigned numNarrowResults = 0;
  bool isSigned = false;
};

/// Every opcode that has an exact meaning here. Any other is refused.
using Operations = std::unordered_map<std::string, Operation>;
void addArithmetic(Operations &operations);
void addControl(Operations &operations);
void addConversions(Operations &operations);
void addTensorCores(Operations &operations);
void addTransfers(Operations &operations);

struct Instruction {
  Handler run;
  std::vector<Slot> operands;
  /// `Operation::variant`, or the index of a branch's target.
  uint32_t variant;
  uint32_t line;
  Kind kind;
  bool isGuarded = false;
  bool isGuardNegated = false;
  Slot guard = 0;
};

struct Kernel {
  std::string name;
  std::vector<Instruction> instructions;
  std::unordered_map<uint64_t, Slot> immediates;
  unsigned numParameters = 0;
  unsigned numRows = 0;
  unsigned maxThreads = 1024;
  /// Zero if any number will do.
  unsigned requiredThreads = 0;
  /// The limit on dynamic shared memory, which is a function attribute.
  unsigned maxSharedBytes = 48 << 10;
};

/// Decodes `ptx` for a device whose compute capability is, say, 90, and a
/// driver whose version is, say, 12040.
std::vector<Kernel> parseModule(std::string_view ptx, int capability,
                                int driverVersion);

} // namespace qtensor::softgpu

#endif // QTENSOR_TEST_SOFTWAREGPU_KERNEL_H
