//===- X86Probes.cpp - Questions to an x86 CPU and to Linux ---------------===//

#include "X86Probes.h"

#include <cerrno>
#include <cpuid.h>
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

using namespace qtensor::runtime;

x86::CPUID x86::readCPUID(uint32_t leaf, uint32_t subleaf) {
  CPUID answer;
  __get_cpuid_count(leaf, subleaf, &answer.eax, &answer.ebx, &answer.ecx,
                    &answer.edx);
  return answer;
}

[[gnu::target("xsave")]] uint64_t x86::readEnabledState() {
  return (readCPUID(1, 0).ecx & bit_OSXSAVE) != 0 ? _xgetbv(0) : 0;
}

std::error_code x86::requestState(int component) {
  // ARCH_REQ_XCOMP_PERM, which headers before Linux 5.16 lack.
  constexpr int kRequestPermission = 0x1023;
  if (syscall(SYS_arch_prctl, kRequestPermission, long{component}) == 0)
    return {};
  return {errno, std::generic_category()};
}
