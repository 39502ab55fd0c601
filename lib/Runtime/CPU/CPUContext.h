//===- CPUContext.h - Run a model on the CPU --------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_CPUCONTEXT_H
#define QTENSOR_LIB_RUNTIME_CPU_CPUCONTEXT_H

#include "../Context.h"
#include "../Fork.h"
#include "../Schedule.h"
#include "ThreadPool.h"

namespace qtensor::runtime {

class CPUContext : public Context {
public:
  /// `pool` may be null.
  CPUContext(const Model &model, PerProcess<ThreadPool> *pool)
      : Context(model), sharedPool(pool) {}

  void findLimits(std::span<qt_limit> limits) override;

protected:
  /// The address of each buffer of a run, by its space and then its index.
  using Addresses =
      std::array<std::vector<char *>, static_cast<size_t>(qtm::Space::MAX) + 1>;

  /// Runs the schedule on the buffers at `addresses`. Unless `seconds` is
  /// empty, this adds the time of each launch to it.
  void runLaunches(std::span<double> seconds = {});

  std::vector<char *> &getAddresses(qtm::Space space) {
    return addresses[static_cast<size_t>(space)];
  }

private:
  void runChecked(Tensors tensors) override;
  void profileChecked(Tensors tensors, std::span<double> seconds) override;
  void enqueueChecked(Tensors tensors, void *stream) override;

  ThreadPool &getPool() { return sharedPool ? sharedPool->get() : alone; }
  /// Makes room in the arena, and finds the address of every buffer.
  void placeBuffers(Tensors tensors);
  /// Returns how many slices each thread's share of a launch is cut into.
  int32_t countSlices(uint32_t launch, int32_t threads) const;

  ThreadPool alone{1};
  PerProcess<ThreadPool> *sharedPool;
  ArenaLayout layout;
  Memory arena;
  Addresses addresses;
  /// The buffers of all launches, one after another.
  std::vector<void *> arguments;
  /// Where each launch's buffers start among them.
  std::vector<size_t> firstArguments;
};

/// `pool` may be null.
std::unique_ptr<Context> createCPUContext(const Model &model,
                                          PerProcess<ThreadPool> *pool);

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_CPUCONTEXT_H
