//===- CPUContext.h - Run a model on the CPU --------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_CPUCONTEXT_H
#define QTENSOR_LIB_RUNTIME_CPU_CPUCONTEXT_H

#include "../Arena.h"
#include "../Context.h"
#include "../Fork.h"
#include "../Padding/TrimmedBatch.h"
#include "../Schedule.h"
#include "Slicing.h"
#include "ThreadPool.h"
#include "qtensor/Support/Limits.h"

#include <deque>

namespace qtensor::runtime {

class CPUContext : public Context {
public:
  /// `pool` may be null.
  CPUContext(const Model &model, PerProcess<ThreadPool> *pool)
      : Context(model), sharedPool(pool), trimmed(model.getProgram()),
        rounded(sizes) {}

  void profileShares(Tensors tensors, std::span<double> seconds,
                     int32_t threads) override;
  void findLimits(std::span<qt_limit> limits) override;

protected:
  /// Runs all slices of a launch, during a turn on the pool.
  using Launcher =
      std::function<void(const ThreadPool::Turn &, const SlicedLaunch &)>;

  /// Gives the buffers of `frames` their addresses, and runs the schedule.
  virtual void runFrames(const Launcher &launcher);
  /// Runs the schedule on all frames in lockstep, once they have listed their
  /// arguments.
  void runSchedule(const Launcher &launcher);

  /// Those of the last run.
  std::vector<Frame *> frames;

private:
  void runChecked(Tensors tensors) override;
  void profileChecked(Tensors tensors, std::span<double> seconds) override;
  void enqueueChecked(Tensors tensors, void *stream) override;

  ThreadPool &getPool() { return sharedPool ? sharedPool->get() : alone; }
  /// Has `launcher` run each launch, as sliced for `threads`.
  void runCall(Tensors tensors, int32_t threads, const Launcher &launcher);
  void addFrame(const RunSizes &frameSizes, Tensors tensors);
  /// Returns whether the frames' sizes, rounded up, are those of the last run.
  bool keepsSizes();
  void chooseSlicings(int32_t threads);
  /// Makes room in the arena, and finds its buffers and the constants.
  void placeOwnBuffers();
  void placeCallersBuffers(Frame &frame) const;

  ThreadPool alone{1};
  PerProcess<ThreadPool> *sharedPool;
  TrimmedBatch trimmed;
  /// What `frames` point to, and those that earlier runs needed beyond them.
  std::deque<Frame> allFrames;
  std::vector<ArenaLayout> layouts;
  Arena arena;
  /// What the buffers take of it, as they are placed.
  size_t placedBytes = 0;
  /// The rounded sizes of each frame, which the arena and the slicings suit.
  std::vector<std::vector<int64_t>> plannedSizes;
  RunSizes rounded;
  bool areBuffersPlaced = false;
  /// One for each launch, and the threads that they suit.
  std::vector<Slicing> slicings;
  int32_t slicedThreads = 0;
  /// The frames that are still running, at each depth of loops.
  std::array<std::vector<Frame *>, qtlimits::kMaxNesting + 1> framesInLoops;
};

/// `pool` may be null.
std::unique_ptr<Context> createCPUContext(const Model &model,
                                          PerProcess<ThreadPool> *pool);

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_CPUCONTEXT_H
