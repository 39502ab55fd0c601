//===- PendingFailures.h - Failed checks in a caller's graph ----*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CUDA_PENDINGFAILURES_H
#define QTENSOR_LIB_RUNTIME_CUDA_PENDINGFAILURES_H

#include "Plan.h"

namespace qtensor::runtime::cuda {

/// The host takes no part in a replay of the caller's graph, and each replay
/// overwrites the flags of the last. So a small kernel in the graph keeps a
/// mark for each check that fails, until the host comes to read them.
class PendingFailures {
public:
  /// The variant must have checks.
  PendingFailures(const Module &module, CUstream stream);

  /// Queues the marking, behind the launches of `plan`.
  void record(const Plan &plan, const RunSizes &sizes, CUstream stream);
  /// Waits for `stream`. If a check is marked, clears all marks and throws.
  void report(CUstream stream);

private:
  void clear(CUstream stream);

  const qtm::Variant &variant;
  Owned<CUmodule, &Driver::cuModuleUnload> code;
  CUfunction kernel = nullptr;
  /// A byte for each check.
  DeviceMemory marks;
  std::vector<char> marksOnHost;
  bool isInGraph = false;
};

} // namespace qtensor::runtime::cuda

#endif // QTENSOR_LIB_RUNTIME_CUDA_PENDINGFAILURES_H
