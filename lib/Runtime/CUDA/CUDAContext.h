//===- CUDAContext.h - Run a model on a GPU ---------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CUDA_CUDACONTEXT_H
#define QTENSOR_LIB_RUNTIME_CUDA_CUDACONTEXT_H

#include "../Context.h"
#include "PendingFailures.h"
#include "Plan.h"

namespace qtensor::runtime::cuda {

class CUDAContext final : public Context {
public:
  explicit CUDAContext(const Model &model);
  ~CUDAContext() override;

  void wait() override;

private:
  /// Where the caller's tensors are.
  enum class Place { Host, Device };

  /// A tensor that the kernels cannot use where it is, and so has a copy behind
  /// the arena's buffers.
  struct Staged {
    /// Among the inputs and then the outputs.
    size_t index;
    CUdeviceptr original;
    size_t bytes;
    bool isOutput;
  };

  void runChecked(Tensors tensors) override;
  void profileChecked(Tensors tensors, std::span<double> seconds) override;
  void enqueueChecked(Tensors tensors, void *stream) override;

  /// Sets the plan up for the current sizes, the arena and `tensors`.
  void prepare(Tensors tensors, Place place, bool isCapturing);
  void waitForLastRun();
  void growArena(size_t size);
  /// Queues what `launch` does, between the copies of the staged tensors.
  template <typename Launch>
  void withStaging(CUstream stream, Launch launch);
  /// Likewise, and after the context's earlier runs on any stream.
  template <typename Launch>
  void inTurn(CUstream stream, Launch launch);
  /// Calls `launch(begin, end)` for each stretch of the run, and waits for
  /// `stream` wherever the host has to read a flag.
  template <typename Launch>
  void forEachStretch(CUstream stream, Launch launch);
  void launchAll(CUstream stream);
  /// Waits for `stream`, and then reads flags from the arena.
  FlagReader readFlags(CUstream stream);
  /// Waits for `stream` if the model has checks, and throws if one has failed.
  void finishRun(CUstream stream);

  const Module &module;
  Device device;
  /// For runs on host tensors.
  Stream ownStream;
  /// Marks the end of the last run, which was on the stream of this id.
  Event lastRun;
  std::optional<unsigned long long> lastStream;

  DeviceMemory arena;
  size_t arenaSize = 0;
  /// Whether a graph of the caller's holds addresses in the arena.
  bool isArenaCaptured = false;
  /// Arenas that were outgrown, but that such a graph may still use.
  std::vector<DeviceMemory> capturedArenas;

  Plan plan;
  /// The sizes that the arena is laid out for. While a state grows, its buffers
  /// thus stay where they are, and few nodes of a graph change.
  RunSizes rounded;
  /// Where the kernels find each input, output and state of the current run.
  std::vector<CUdeviceptr> addresses;
  std::vector<Staged> staged;
  std::vector<char> flags;
  /// Only a model with checks has this.
  std::optional<PendingFailures> pendingFailures;
};

} // namespace qtensor::runtime::cuda

#endif // QTENSOR_LIB_RUNTIME_CUDA_CUDACONTEXT_H
