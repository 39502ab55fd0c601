//===- CPUContext.h - Run a model on the CPU --------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPUCONTEXT_H
#define QTENSOR_LIB_RUNTIME_CPUCONTEXT_H

#include "Context.h"
#include "Schedule.h"
#include "ThreadPool.h"

namespace qtensor::runtime {

class CPUContext final : public Context {
public:
  /// `pool` may be null.
  CPUContext(const Model &model, ThreadPool *pool)
      : Context(model), pool(pool ? *pool : alone) {}

  void findLimits(std::span<qt_limit> limits) override;

private:
  void runChecked(Tensors tensors) override;
  void profileChecked(Tensors tensors, std::span<double> seconds) override;
  void enqueueChecked(Tensors tensors, void *stream) override;

  /// Makes room in the arena, and finds the buffers of every launch.
  void bindBuffers(Tensors tensors);
  /// Returns how many slices each thread's share of a launch is cut into.
  int32_t countSlices(uint32_t launch) const;
  /// Runs the schedule, and has `around(index, launch)` make each launch.
  template <typename Around>
  void runLaunches(Around around) const;

  ThreadPool alone{1};
  ThreadPool &pool;
  ArenaLayout layout;
  Memory arena;
  /// The buffers of all launches, one after another.
  std::vector<void *> arguments;
  /// Where each launch's buffers start among them.
  std::vector<size_t> firstArguments;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPUCONTEXT_H
