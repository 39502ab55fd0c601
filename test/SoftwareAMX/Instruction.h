//===- Instruction.h - A decoded tile instruction ---------------*- C++ -*-===//

#ifndef QTENSOR_TEST_SOFTWAREAMX_INSTRUCTION_H
#define QTENSOR_TEST_SOFTWAREAMX_INSTRUCTION_H

#include <cstdint>
#include <optional>
#include <sys/ucontext.h>

namespace software_amx {

struct Instruction {
  enum class Op { Configure, Release, Zero, Load, Store, Dot };

  Op op = Op::Release;
  /// The tile that it writes or stores, and a dot's two factors.
  int tile = 0, left = 0, right = 0;
  /// Its operand in memory, and the bytes from one row of that to the next.
  uint64_t address = 0, stride = 0;
  /// Where the following instruction starts.
  const uint8_t *end = nullptr;
};

/// Returns the instruction that a thread is at, if the emulator knows it.
std::optional<Instruction> decode(const mcontext_t &thread);

/// Runs `instruction` on the calling thread's tiles.
void execute(const Instruction &instruction);

} // namespace software_amx

#endif // QTENSOR_TEST_SOFTWAREAMX_INSTRUCTION_H
