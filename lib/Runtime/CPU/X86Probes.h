//===- X86Probes.h - Questions to an x86 CPU and to Linux -------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_X86PROBES_H
#define QTENSOR_LIB_RUNTIME_CPU_X86PROBES_H

#include <cstdint>
#include <system_error>

namespace qtensor::runtime::x86 {

struct CPUID {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

/// Returns zeros for a leaf that the CPU lacks.
CPUID readCPUID(uint32_t leaf, uint32_t subleaf);

/// Returns XCR0, which has a bit for each component of the registers' state
/// that Linux saves when it switches threads.
uint64_t readEnabledState();

/// Asks for a component that Linux gives only on request. The permission covers
/// all threads and forked children, and cannot be given back.
std::error_code requestState(int component);

} // namespace qtensor::runtime::x86

#endif // QTENSOR_LIB_RUNTIME_CPU_X86PROBES_H
