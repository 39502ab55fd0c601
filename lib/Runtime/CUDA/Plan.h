//===- Plan.h - The grids and the parameters of a run -----------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CUDA_PLAN_H
#define QTENSOR_LIB_RUNTIME_CUDA_PLAN_H

#include "../Schedule.h"
#include "Graph.h"
#include "Module.h"

namespace qtensor::runtime::cuda {

/// Holds what each launch of a context's current run is given, and launches it.
/// Its graphs serve all sizes: a run updates the nodes that it changes.
class Plan {
public:
  Plan(const Module &module, const qtm::Program &program, size_t numStates);
  /// The parameters point into the plan.
  Plan(const Plan &) = delete;
  Plan &operator=(const Plan &) = delete;

  /// Sets the sizes of a run, and lays the arena out for sizes of `room`, which
  /// are no smaller.
  void resize(const RunSizes &exact, const RunSizes &room);
  uint64_t getArenaSize() const { return layout.size(); }
  /// Sets where the arena is, and each input, each output and each state.
  void bind(CUdeviceptr arena, std::span<const CUdeviceptr> addresses);
  CUdeviceptr getArenaBuffer(uint32_t index) const {
    return arenaBuffers[index];
  }

  /// Queues all launches one by one, for a stream that is being captured.
  void launchEach(CUstream stream);
  /// Queues the launches from `begin` to `end` as a graph. They must be one of
  /// the schedule's stretches.
  void replay(uint32_t begin, uint32_t end, CUstream stream);
  /// Returns a launch, for a graph of the caller's own.
  CUDA_KERNEL_NODE_PARAMS describe(uint32_t index);

private:
  struct Step {
    unsigned blocks = 0;
    /// The driver takes the address of each parameter.
    std::vector<void *> parameters;
    /// Its node in a graph, and the blocks and the parameters that this has.
    CUgraphNode node = nullptr;
    unsigned blocksInNode = 0;
    std::vector<uint64_t> valuesInNode;

    /// Notes what the node is about to get, and returns whether that is new.
    bool noteChanges();
  };

  const qtm::Launch &getLaunch(uint32_t index) const {
    return *module.getVariant().launches()->Get(index);
  }

  const Module &module;
  std::vector<Step> steps;
  /// By the first of their launches.
  std::map<uint32_t, Graph> graphs;

  bool hasSizes = false;
  std::vector<int64_t> sizes;
  /// Stands for each size that a kernel does not read, and never changes.
  int64_t ignoredSize = 0;
  ArenaLayout layout;
  std::vector<CUdeviceptr> arenaBuffers;
  std::vector<CUdeviceptr> tensors;
};

} // namespace qtensor::runtime::cuda

#endif // QTENSOR_LIB_RUNTIME_CUDA_PLAN_H
