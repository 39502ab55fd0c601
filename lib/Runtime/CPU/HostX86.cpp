//===- HostX86.cpp - The runtime on x86-64 --------------------------------===//

#include "Host.h"

#include <xmmintrin.h>

using namespace qtensor;
using namespace qtensor::runtime;

bool runtime::hostHasFeature(std::string_view feature) {
  // The builtin takes only literals.
#define QT_HAS(name) (feature == (name) && __builtin_cpu_supports(name))
  return QT_HAS("sse2") || QT_HAS("avx2") || QT_HAS("fma") ||
         QT_HAS("avx512f") || QT_HAS("avx512bw") || QT_HAS("avx512dq") ||
         QT_HAS("avx512vl") || QT_HAS("avx512vnni");
#undef QT_HAS
}

void runtime::relaxCore() { _mm_pause(); }

DefaultFloatMode::DefaultFloatMode() : saved(_mm_getcsr()) {
  _mm_setcsr(_MM_MASK_MASK);
}

DefaultFloatMode::~DefaultFloatMode() { _mm_setcsr(saved); }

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

PeakLoops runtime::getPeakLoops(std::string_view target) {
  if (target == "cpu:generic")
    return {QT_SSE_LOOP(8, "movdqa %%xmm12,%%xmm13; pmaddwd %%xmm12,%%xmm13;"
                           "paddd %%xmm13,%%xmm\\n"),
            QT_SSE_LOOP(4, "movaps %%xmm12,%%xmm13; mulps %%xmm12,%%xmm13;"
                           "addps %%xmm13,%%xmm\\n")};
  if (target == "cpu:avx512vnni")
    return {QT_AVX_LOOP(64, "vpdpbusd %%zmm12,%%zmm13,%%zmm\\n"),
            QT_AVX_LOOP(16, "vfmadd231ps %%zmm12,%%zmm13,%%zmm\\n")};
  return {QT_AVX_LOOP(32, "vpmaddubsw %%ymm12,%%ymm12,%%ymm13;"
                          "vpmaddwd %%ymm12,%%ymm13,%%ymm13;"
                          "vpaddd %%ymm13,%%ymm\\n,%%ymm\\n"),
          QT_AVX_LOOP(8, "vfmadd231ps %%ymm12,%%ymm13,%%ymm\\n")};
}
