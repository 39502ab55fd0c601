//===- Quota.h - A container's limit on CPU time ----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_QUOTA_H
#define QTENSOR_LIB_RUNTIME_CPU_QUOTA_H

#include <filesystem>

namespace qtensor::runtime {

/// Returns how many CPUs' worth of time the process's control groups allow it,
/// or infinity. /proc and the groups' mount points are looked for under `root`.
double readCPUQuota(const std::filesystem::path &root = "/");

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_QUOTA_H
