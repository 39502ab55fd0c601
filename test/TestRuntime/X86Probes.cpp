//===- X86Probes.cpp - A CPU with AMX, and a Linux that tests steer -------===//

#include "CPU/X86Probes.h"
#include "SoftwareAMX.h"
#include "qtensor-c/Runtime.h"

#include <cerrno>
#include <cpuid.h>
#include <immintrin.h>

using namespace qtensor::runtime;

extern "C" {
/// How often the runtime has asked for the tiles' state.
QT_API int qt_test_requests = 0;
/// The `errno` with which to refuse that, or zero.
QT_API int qt_test_refusal = 0;
/// The components of XCR0 that are to seem switched off.
QT_API int qt_test_hidden_state = 0;
}

constexpr int kTileConfigBit = 17, kTileDataBit = 18;

x86::CPUID x86::readCPUID(uint32_t leaf, uint32_t subleaf) {
  CPUID answer;
  __get_cpuid_count(leaf, subleaf, &answer.eax, &answer.ebx, &answer.ecx,
                    &answer.edx);
  constexpr uint32_t kAMXTile = 1 << 24, kAMXInt8 = 1 << 25;
  if (leaf == 7 && subleaf == 0)
    answer.edx |= kAMXTile | kAMXInt8;
  return answer;
}

[[gnu::target("xsave")]] uint64_t x86::readEnabledState() {
  return (_xgetbv(0) | 1 << kTileConfigBit | 1 << kTileDataBit) &
         ~qt_test_hidden_state;
}

std::error_code x86::requestState(int component) {
  ++qt_test_requests;
  int error = component == kTileDataBit ? qt_test_refusal : EOPNOTSUPP;
  if (error == 0 && !software_amx::enable())
    error = errno;
  return {error, std::generic_category()};
}
