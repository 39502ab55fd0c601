//===- emulator.cpp - Test the emulator against plain loops ---------------===//
//
// With no argument, this checks results. With the name of a mistake, it makes
// that mistake. On a CPU that has AMX, both test what the emulator assumes.
//
//===----------------------------------------------------------------------===//

#include "SoftwareAMX.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <immintrin.h>
#include <random>
#include <string_view>
#include <thread>

namespace {
struct Config {
  uint8_t palette = 1, startRow = 0;
  std::array<uint8_t, 14> reserved = {};
  std::array<uint16_t, 16> rowBytes = {8, 12, 8, 0, 4, 4};
  std::array<uint8_t, 16> rows = {2, 2, 3, 0, 1, 1};
};
using Bytes = std::array<uint8_t, 2048>;
} // namespace

static void configure(const Config &config) {
  asm volatile("ldtilecfg %0" : : "m"(config));
}

static Bytes drawBytes(int seed) {
  std::minstd_rand random(seed);
  Bytes bytes;
  for (uint8_t &byte : bytes)
    byte = random() >> 8;
  return bytes;
}

/// The compiler allocates these tiles, and configures them.
static bool multipliesRight(uint16_t rows, uint16_t columns, uint16_t depth) {
  Bytes left = drawBytes(1), right = drawBytes(2);
  // The sums start where they overflow.
  std::array<uint32_t, 16 * 16> sums, expected;
  sums.fill(INT32_MAX);
  expected = sums;
  for (int row = 0; row < rows; ++row)
    for (int column = 0; column < columns; ++column)
      for (int step = 0; step < depth; ++step)
        expected[16 * row + column] +=
            left[70 * row + step] *
            static_cast<int8_t>(right[step / 4 * 64 + 4 * column + step % 4]);

  __tile1024i a{rows, depth, {}};
  __tile1024i b{uint16_t(depth / 4), uint16_t(4 * columns), {}};
  __tile1024i c{rows, uint16_t(4 * columns), {}};
  __tile_loadd(&a, left.data(), 70);
  __tile_stream_loadd(&b, right.data(), 64);
  __tile_loadd(&c, sums.data(), 64);
  __tile_dpbusd(&c, a, b);
  __tile_stored(sums.data(), 64, c);
  return sums == expected;
}

/// Whether tile 0 has the two rows of eight bytes at `first` and `second`.
static bool holds(const uint8_t *first, const uint8_t *second) {
  std::array<uint8_t, 16> rows;
  asm volatile("tilestored %%tmm0, (%0,%1)"
               :
               : "r"(rows.data()), "r"(8L)
               : "memory");
  return std::equal(first, first + 8, rows.begin()) &&
         std::equal(second, second + 8, rows.begin() + 8);
}

// Loads tile 0 from `operand`, with `middle` in one register and -5 in another.
#define QT_LOADS(base, index, operand, offset, stride)                         \
  [&] {                                                                        \
    asm volatile("mov %0, %%" base "\nmov $-5, %%" index "\n"                  \
                 "tileloadd " operand ", %%tmm0"                               \
                 :                                                             \
                 : "r"(middle)                                                 \
                 : base, index, "memory");                                     \
    return holds(middle + (offset), middle + (offset) + (stride));             \
  }()

static bool addressesRight() {
  Bytes bytes = drawBytes(3), zeros = {};
  const uint8_t *middle = &bytes[1024];
  // This one is addressed from the instruction pointer.
  static constexpr Config kConfig;
  configure(kConfig);
  bool isRight = QT_LOADS("rax", "rcx", "(%%rax,%%rcx)", 0, -5) &&
                 QT_LOADS("rsi", "rdx", "-7(%%rsi,%%rdx,2)", -7, -10) &&
                 QT_LOADS("r13", "r12", "(%%r13,%%r12,4)", 0, -20) &&
                 QT_LOADS("r12", "r9", "-900(%%r12,%%r9,8)", -900, -40) &&
                 QT_LOADS("r8", "rdi", "300(%%r8)", 300, 0);
  // Another thread has tiles of its own.
  std::thread([] { configure({}); }).join();
  isRight &= holds(middle + 300, middle + 300);
  asm volatile("tilezero %tmm0");
  return isRight && holds(zeros.data(), zeros.data());
}

static void makeMistake(std::string_view mistake) {
  Config config;
  config.palette += mistake == "palette";
  config.reserved[13] = mistake == "reserved";
  config.rows[8] = mistake == "ninth-tile";
  config.rows[3] = mistake == "no-columns";
  config.startRow = mistake == "start-row" ? 2 : 0;
  config.rows[0] += mistake == "large" ? 15 : mistake == "rows";
  config.rows[2] += mistake == "depth";
  config.rowBytes[2] += mistake == "columns" ? 4 : mistake == "ragged";
  configure(config);
  Bytes bytes = {};
  asm volatile("tileloadd (%0), %%tmm0" : : "r"(bytes.data()) : "memory");
  if (mistake == "released")
    asm volatile("tilerelease");
  if (mistake == "unconfigured")
    asm volatile("tilezero %tmm3");
  // The assembler refuses `tdpbusd %tmm4, %tmm4, %tmm5`.
  if (mistake == "twice")
    asm volatile(".byte 0xC4, 0xE2, 0x59, 0x5E, 0xEC");
  if (mistake == "other-instruction")
    asm volatile("ud2");
  asm volatile("tdpbusd %tmm2, %tmm1, %tmm0");
}

int main(int argc, char **argv) {
  if (!software_amx::enable())
    return std::perror("cannot enable AMX"), 1;
  if (argc > 1)
    return makeMistake(argv[1]), 0;
  std::printf("products: %d\n", multipliesRight(16, 16, 64) &&
                                    multipliesRight(1, 1, 4) &&
                                    multipliesRight(7, 13, 36));
  std::printf("addresses: %d\n", addressesRight());
}
