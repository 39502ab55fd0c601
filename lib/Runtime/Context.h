//===- Context.h - One caller's runs of a model -----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CONTEXT_H
#define QTENSOR_LIB_RUNTIME_CONTEXT_H

#include "Model.h"
#include "Signature.h"
#include "ThreadPool.h"

namespace qtensor::runtime {

class Context {
public:
  /// `pool` may be null.
  Context(const Model &model, ThreadPool *pool);

  void run(std::span<const qt_tensor> inputs,
           std::span<const qt_tensor> outputs);
  /// Like `run`, and stores the time of each launch in `seconds`.
  void profile(std::span<const qt_tensor> inputs,
               std::span<const qt_tensor> outputs, std::span<double> seconds);

private:
  /// Checks the tensors, and finds the buffers of every launch.
  void prepare(std::span<const qt_tensor> inputs,
               std::span<const qt_tensor> outputs);
  void layOutArena();
  void bindBuffers(std::span<const qt_tensor> inputs,
                   std::span<const qt_tensor> outputs);
  void runOnAllThreads(const std::function<void(int32_t thread)> &task) const;
  void synchronize() const;
  /// Does one thread's share of each launch, after `onLaunch(index)`.
  template <typename OnLaunch>
  void walkSchedule(int32_t thread, OnLaunch onLaunch) const;
  /// Likewise for some of them, which may be one round of a loop.
  template <typename OnLaunch>
  void walk(uint32_t begin, uint32_t end, bool isRound, int32_t thread,
            OnLaunch &onLaunch) const;
  /// Reads the first byte of an arena buffer, which all threads agree on.
  bool isSet(uint32_t flag) const;

  const Model &model;
  ThreadPool *pool;
  RunSizes sizes;
  Memory arena;
  /// Where each of the arena's buffers starts, and ends.
  std::vector<std::pair<uint64_t, uint64_t>> extents;
  /// The buffers of all launches, one after another.
  std::vector<void *> arguments;
  /// Where each launch's buffers start among them.
  std::vector<size_t> firstArguments;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CONTEXT_H
