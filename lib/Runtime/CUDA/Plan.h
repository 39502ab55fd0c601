//===- Plan.h - A model's launches for one set of sizes ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CUDA_PLAN_H
#define QTENSOR_LIB_RUNTIME_CUDA_PLAN_H

#include "../Interrupt.h"
#include "../Schedule.h"
#include "Module.h"

#include <optional>

namespace qtensor::runtime::cuda {

/// The grid and the parameters of every launch, and the graph of them all.
class Plan {
public:
  Plan(const Module &module, const RunSizes &sizes, size_t numInputs,
       size_t numOutputs, size_t numStates);
  /// The parameters point into the plan.
  Plan(const Plan &) = delete;
  Plan &operator=(const Plan &) = delete;

  bool isFor(const RunSizes &other) const { return sizes == other.getValues(); }
  uint64_t getArenaSize() const { return layout.size(); }
  bool hasLoops() const { return loops; }
  CUdeviceptr getArenaBuffer(uint32_t index) const {
    return arenaBuffers[index];
  }

  /// Sets where the arena is, and each input, each output and each state.
  void bind(CUdeviceptr arena, std::span<const CUdeviceptr> addresses);

  /// Queues one launch. It may start early only if `mayOverlap`.
  void launch(uint32_t index, CUstream stream, bool mayOverlap);
  /// Waits for `stream`, and reads the first byte of an arena buffer.
  bool isSet(uint32_t flag, CUstream stream, Interrupt &interrupt) const;
  /// Queues the launches one by one, and waits wherever a loop tests its flag.
  /// A variant that overwrites a state needs `beforeOverwrite`.
  void launchEach(CUstream stream, Interrupt &interrupt,
                  const std::function<void()> &beforeOverwrite = {});
  /// Queues the launches, which have no loops, as a graph. If there is none
  /// yet, it is captured on `spare`.
  void replay(CUstream stream, CUstream spare);

private:
  struct Step {
    unsigned blocks = 0;
    std::vector<void *> parameters;
    /// The inputs, outputs and states among its buffers, as indices of
    /// `tensors`.
    std::vector<size_t> usedTensors;
    CUgraphNode node = nullptr;
  };

  const qtm::Launch &getLaunch(uint32_t index) const {
    return *module.getVariant().launches()->Get(index);
  }
  Graph capture(CUstream stream);
  /// Updates the nodes that use a tensor which has moved.
  void patch();

  const Module &module;
  std::vector<int64_t> sizes;
  ArenaLayout layout;
  bool loops = false;
  std::vector<Step> steps;

  CUdeviceptr arenaStart = 0;
  std::vector<CUdeviceptr> arenaBuffers;
  std::vector<CUdeviceptr> tensors;

  std::optional<Graph> graph;
  /// What `tensors` were when the graph was last launched.
  std::vector<CUdeviceptr> graphTensors;
};

} // namespace qtensor::runtime::cuda

#endif // QTENSOR_LIB_RUNTIME_CUDA_PLAN_H
