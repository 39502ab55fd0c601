//===- Decoder.cpp - Read tile instructions from machine code -------------===//
//
// Each is a three-byte VEX prefix, an opcode and a ModRM byte. An operand in
// memory may add a SIB byte and a displacement.
//
//===----------------------------------------------------------------------===//

#include "Instruction.h"

#include <cstring>

using namespace software_amx;
using Op = Instruction::Op;

namespace {
/// The legacy prefix that a VEX prefix stands for.
enum Prefix { kNoPrefix, k66, kF3, kF2 };

/// The fields of a ModRM byte. A SIB byte has its scale, index and base there.
struct Fields {
  explicit Fields(uint8_t byte)
      : mode(byte >> 6), reg(byte >> 3 & 7), rm(byte & 7) {}

  int mode, reg, rm;
};

/// An operand in memory. For a tile, `index` is the stride.
struct MemoryOperand {
  uint64_t base = 0, index = 0;
  bool hasSIB = false;
};

class Decoder {
public:
  explicit Decoder(const mcontext_t &thread)
      : thread(thread),
        next(reinterpret_cast<const uint8_t *>(thread.gregs[REG_RIP])) {}

  std::optional<Instruction> decode();

private:
  template <typename T>
  T take() {
    T value;
    std::memcpy(&value, next, sizeof(value));
    next += sizeof(value);
    return value;
  }

  uint64_t readRegister(int number) const {
    constexpr int kSlots[] = {
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    return thread.gregs[kSlots[number]];
  }

  MemoryOperand takeMemoryOperand(Fields modRM, int highIndex, int highBase);

  const mcontext_t &thread;
  const uint8_t *next;
};
} // namespace

MemoryOperand Decoder::takeMemoryOperand(Fields modRM, int highIndex,
                                         int highBase) {
  // Where these numbers of registers stand, they mean something else.
  constexpr int kRSP = 4, kRBP = 5;
  MemoryOperand operand{.hasSIB = modRM.rm == kRSP};
  int base = modRM.rm;
  if (operand.hasSIB) {
    auto [scale, index, sibBase] = Fields(take<uint8_t>());
    base = sibBase;
    if ((highIndex | index) != kRSP)
      operand.index = readRegister(highIndex | index) << scale;
  }
  if (modRM.mode == 0 && base == kRBP) {
    operand.base = take<int32_t>();
    if (!operand.hasSIB)
      operand.base += reinterpret_cast<uint64_t>(next);
    return operand;
  }
  operand.base = readRegister(highBase | base);
  if (modRM.mode != 0)
    operand.base += modRM.mode == 1 ? take<int8_t>() : take<int32_t>();
  return operand;
}

std::optional<Instruction> Decoder::decode() {
  constexpr int kVEX = 0xC4, kMap0F38 = 2, kWideOrLong = 0x84;
  if (take<uint8_t>() != kVEX)
    return std::nullopt;
  auto first = take<uint8_t>(), second = take<uint8_t>();
  if ((first & 0x1F) != kMap0F38 || (second & kWideOrLong) != 0)
    return std::nullopt;
  // The prefix holds these inverted.
  int highReg = ~first >> 4 & 8, highIndex = ~first >> 3 & 8,
      highRM = ~first >> 2 & 8, third = ~second >> 3 & 15;
  int prefix = second & 3, opcode = take<uint8_t>();
  Fields modRM(take<uint8_t>());
  int tile = highReg | modRM.reg;

  if (modRM.mode == 3) {
    if (opcode == 0x5E && prefix == k66)
      return Instruction{.op = Op::Dot,
                         .tile = tile,
                         .left = highRM | modRM.rm,
                         .right = third,
                         .end = next};
    if (opcode != 0x49 || third != 0 || modRM.rm != 0)
      return std::nullopt;
    if (prefix == kF2)
      return Instruction{.op = Op::Zero, .tile = tile, .end = next};
    if (prefix == kNoPrefix && modRM.reg == 0)
      return Instruction{.op = Op::Release, .end = next};
    return std::nullopt;
  }

  MemoryOperand memory = takeMemoryOperand(modRM, highIndex, highRM);
  if (third != 0)
    return std::nullopt;
  if (opcode == 0x49 && prefix == kNoPrefix && modRM.reg == 0)
    return Instruction{.op = Op::Configure,
                       .address = memory.base + memory.index,
                       .end = next};
  // Of the two loads, `tileloaddt1` only adds a hint for the caches.
  if (opcode == 0x4B && prefix != kNoPrefix && memory.hasSIB)
    return Instruction{.op = prefix == kF3 ? Op::Store : Op::Load,
                       .tile = tile,
                       .address = memory.base,
                       .stride = memory.index,
                       .end = next};
  return std::nullopt;
}

std::optional<Instruction> software_amx::decode(const mcontext_t &thread) {
  return Decoder(thread).decode();
}
