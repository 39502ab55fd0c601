//===- Affinity.h - The CPUs that the process may use -----------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_AFFINITY_H
#define QTENSOR_LIB_RUNTIME_CPU_AFFINITY_H

#include <sched.h>

namespace qtensor::runtime {

/// Returns the CPUs that new threads should run on. Those are the caller's,
/// unless it has been pinned to a part of what the process has.
cpu_set_t findAllowedCPUs();

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_AFFINITY_H
