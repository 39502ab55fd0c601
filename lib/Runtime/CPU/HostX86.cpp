//===- HostX86.cpp - The runtime on x86-64 --------------------------------===//

#include "Host.h"

#include "X86Probes.h"

#include <array>
#include <xmmintrin.h>

using namespace qtensor;
using namespace qtensor::runtime;

void runtime::relaxCore() { _mm_pause(); }

DefaultFloatMode::DefaultFloatMode() : saved(_mm_getcsr()) {
  _mm_setcsr(_MM_MASK_MASK);
}

DefaultFloatMode::~DefaultFloatMode() { _mm_setcsr(saved); }

//===----------------------------------------------------------------------===//
// Peak loops
//===----------------------------------------------------------------------===//

// Repeats `step` for each of twelve sums, which hide its latency. The registers
// start at zero, since denormals could slow floats down.
#define QT_PEAK_LOOP(products, clear, step, end)                               \
  [] {                                                                         \
    constexpr int64_t kRounds = 4096;                                          \
    int64_t rest = kRounds;                                                    \
    asm volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13\n" clear "\n.endr\n"  \
                 "1:\n.irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" step "\n.endr\n"     \
                 "dec %0\njnz 1b\n" end                                        \
                 : "+r"(rest)                                                  \
                 :                                                             \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",       \
                   "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12",  \
                   "xmm13");                                                   \
    return 12.0 * kRounds * (products);                                        \
  }
#define QT_SSE_LOOP(products, step)                                            \
  QT_PEAK_LOOP(products, "pxor %%xmm\\n,%%xmm\\n", step, "")
#define QT_AVX_LOOP(products, step)                                            \
  QT_PEAK_LOOP(products, "vpxor %%xmm\\n,%%xmm\\n,%%xmm\\n", step, "vzeroupper")

/// Multiplies whole tiles into four sums, which hide the latency.
static double multiplyTiles() {
  constexpr int kRows = 16, kRowBytes = 64, kSums = 4, kRounds = 1024;
  struct {
    uint8_t palette = 1;
    std::array<uint8_t, 15> reserved = {};
    std::array<uint16_t, 16> rowBytes = {};
    std::array<uint8_t, 16> rows = {};
  } config;
  for (int tile = 0; tile < kSums + 2; ++tile) {
    config.rowBytes[tile] = kRowBytes;
    config.rows[tile] = kRows;
  }
  int64_t rest = kRounds;
  // Loading a configuration also clears the tiles.
  asm volatile("ldtilecfg %1\n"
               "1:\n.irp n,0,1,2,3\ntdpbusd %%tmm4,%%tmm5,%%tmm\\n\n.endr\n"
               "dec %0\njnz 1b\ntilerelease"
               : "+r"(rest)
               : "m"(config)
               : "cc");
  return double{kRounds} * kSums * kRows * kRows * kRowBytes;
}

//===----------------------------------------------------------------------===//
// Features
//===----------------------------------------------------------------------===//

using x86::CPUID;

// The components of XCR0 that hold each kind of register.
constexpr int kTileConfig = 17, kTileData = 18;
constexpr uint64_t kYMMState = 0b110;
constexpr uint64_t kZMMState = 0b1110'0000 | kYMMState;
constexpr uint64_t kTileState = 1 << kTileConfig | 1 << kTileData;

/// Whether CPUID has a bit set, and Linux saves the registers of `state`.
template <uint32_t leaf, uint32_t subleaf, uint32_t CPUID::*word, int bit,
          uint64_t state>
static bool hasBit() {
  // A subleaf beyond the last, which the first gives, may hold anything.
  if (subleaf != 0 && subleaf > x86::readCPUID(leaf, 0).eax)
    return false;
  return (x86::readCPUID(leaf, subleaf).*word >> bit & 1) != 0 &&
         (x86::readEnabledState() & state) == state;
}

static std::optional<std::string> requestTiles() {
  std::error_code error = x86::requestState(kTileData);
  if (error == std::errc::no_space_on_device)
    return "a thread's alternate signal stack is too small for tiles";
  return error ? std::optional(error.message()) : std::nullopt;
}

constexpr Feature kFeatures[] = {
    {.name = "x86-64",
     .isPresent = [] { return true; },
     .integerLoop =
         QT_SSE_LOOP(8, "movdqa %%xmm12,%%xmm13; pmaddwd %%xmm12,%%xmm13;"
                        "paddd %%xmm13,%%xmm\\n"),
     .floatLoop =
         QT_SSE_LOOP(4, "movaps %%xmm12,%%xmm13; mulps %%xmm12,%%xmm13;"
                        "addps %%xmm13,%%xmm\\n")},
    {.name = "avx2",
     .isPresent = hasBit<7, 0, &CPUID::ebx, 5, kYMMState>,
     .integerLoop = QT_AVX_LOOP(32, "vpmaddubsw %%ymm12,%%ymm12,%%ymm13;"
                                    "vpmaddwd %%ymm12,%%ymm13,%%ymm13;"
                                    "vpaddd %%ymm13,%%ymm\\n,%%ymm\\n")},
    {.name = "fma",
     .isPresent = hasBit<1, 0, &CPUID::ecx, 12, kYMMState>,
     .floatLoop = QT_AVX_LOOP(8, "vfmadd231ps %%ymm12,%%ymm13,%%ymm\\n")},
    {.name = "avxvnni",
     .isPresent = hasBit<7, 1, &CPUID::eax, 4, kYMMState>,
     .integerLoop =
         QT_AVX_LOOP(32, "%{vex%} vpdpbusd %%ymm12,%%ymm13,%%ymm\\n")},
    {.name = "avx512f",
     .isPresent = hasBit<7, 0, &CPUID::ebx, 16, kZMMState>,
     .floatLoop = QT_AVX_LOOP(16, "vfmadd231ps %%zmm12,%%zmm13,%%zmm\\n")},
    {.name = "avx512dq", .isPresent = hasBit<7, 0, &CPUID::ebx, 17, kZMMState>},
    {.name = "avx512bw", .isPresent = hasBit<7, 0, &CPUID::ebx, 30, kZMMState>},
    {.name = "avx512vl", .isPresent = hasBit<7, 0, &CPUID::ebx, 31, kZMMState>},
    {.name = "avx512vnni",
     .isPresent = hasBit<7, 0, &CPUID::ecx, 11, kZMMState>,
     .integerLoop = QT_AVX_LOOP(64, "vpdpbusd %%zmm12,%%zmm13,%%zmm\\n")},
    {.name = "amx-tile",
     .isPresent = hasBit<7, 0, &CPUID::edx, 24, kTileState>,
     .request = requestTiles},
    {.name = "amx-int8",
     .isPresent = hasBit<7, 0, &CPUID::edx, 25, kTileState>,
     .integerLoop = multiplyTiles},
};

std::span<const Feature> runtime::getHostFeatures() { return kFeatures; }
