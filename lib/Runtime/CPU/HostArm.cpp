//===- HostArm.cpp - The runtime on AArch64 -------------------------------===//

#include "Host.h"

#include <sys/auxv.h>

using namespace qtensor;
using namespace qtensor::runtime;

void runtime::relaxCore() { asm volatile("isb"); }

static uint64_t exchangeFloatControl(uint64_t next) {
  uint64_t old = 0;
  asm volatile("mrs %0, fpcr\nmsr fpcr, %1" : "=&r"(old) : "r"(next));
  return old;
}

DefaultFloatMode::DefaultFloatMode() : saved(exchangeFloatControl(0)) {}

DefaultFloatMode::~DefaultFloatMode() { exchangeFloatControl(saved); }

// Repeats `step` for each of sixteen sums, which hide its latency.
#define QT_SUMS "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define QT_PEAK_LOOP(products, extension, step)                                \
  [] {                                                                         \
    constexpr int64_t kRounds = 4096;                                          \
    int64_t rest = kRounds;                                                    \
    asm volatile(".arch_extension " extension "\n"                             \
                 ".irp n,0," QT_SUMS "\nmovi v\\n\\().2d, #0\n.endr\n"         \
                 "1:\n.irp n," QT_SUMS "\n" step "\n.endr\n"                   \
                 "subs %0, %0, #1\nb.ne 1b"                                    \
                 : "+r"(rest)                                                  \
                 :                                                             \
                 : "cc", "v0", "v16", "v17", "v18", "v19", "v20", "v21",       \
                   "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29",     \
                   "v30", "v31");                                              \
    return 16.0 * kRounds * (products);                                        \
  }

/// Whether Linux reports a capability in an entry of the auxiliary vector.
template <unsigned long entry, unsigned long capability>
static bool hasCapability() {
  return (getauxval(entry) & capability) != 0;
}

constexpr Feature kFeatures[] = {
    {.name = "neon",
     .isPresent = hasCapability<AT_HWCAP, HWCAP_ASIMD>,
     .integerLoop = QT_PEAK_LOOP(4, "simd", "smlal v\\n\\().4s, v0.4h, v0.4h"),
     .floatLoop = QT_PEAK_LOOP(4, "simd", "fmla v\\n\\().4s, v0.4s, v0.4s")},
    {.name = "dotprod",
     .isPresent = hasCapability<AT_HWCAP, HWCAP_ASIMDDP>,
     .integerLoop =
         QT_PEAK_LOOP(16, "dotprod", "sdot v\\n\\().4s, v0.16b, v0.16b")},
    {.name = "i8mm",
     .isPresent = hasCapability<AT_HWCAP2, HWCAP2_I8MM>,
     .integerLoop =
         QT_PEAK_LOOP(32, "i8mm", "usmmla v\\n\\().4s, v0.16b, v0.16b")},
};

std::span<const Feature> runtime::getHostFeatures() { return kFeatures; }
