//===- ThreadPool.h - Threads that share out tasks --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_THREADPOOL_H
#define QTENSOR_LIB_RUNTIME_CPU_THREADPOOL_H

#include "../Interrupt.h"
#include "Host.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace qtensor::runtime {

/// Returns the number of CPUs that the process may use, and has the quota for.
int32_t countAvailableCPUs();

/// Splits each task into a share for every thread, the caller's among them. A
/// thread starts with its own share, whose data it is likely to have cached,
/// and then takes those that no one has begun. So no task waits for a thread
/// that is asleep, or that has no CPU. A share may be cut into slices, which
/// lets a thread also help one that is merely slower, as on a shared or small
/// core.
class ThreadPool {
public:
  static constexpr int32_t kMaxThreads = 1024;

  using Task = std::function<void(int32_t slice)>;

  /// One caller's use of the pool, for a series of tasks. Other callers wait.
  class Turn {
  public:
    explicit Turn(ThreadPool &pool, const Interrupt &interrupt = {});

    /// Calls `task` once for each slice of each share, and waits for them all.
    void run(const Task &task, int32_t slicesPerShare = 1) const {
      pool.run(task, slicesPerShare);
    }

  private:
    ThreadPool &pool;
    std::unique_lock<std::timed_mutex> lock;
    DefaultFloatMode floatMode;
  };

  /// Throws unless a pool can have this many threads.
  static void verifySize(int64_t numThreads);

  explicit ThreadPool(int32_t numThreads);
  ~ThreadPool();

  int32_t size() const { return numThreads; }

private:
  /// A team is the adjacent shares that count their finished slices together.
  /// All threads on one counter would have to queue for its cache line.
  static constexpr int32_t kTeamSize = 8;

  int32_t getTeamSize(int32_t team) const {
    return std::min(kTeamSize, numThreads - team * kTeamSize);
  }

  void run(const Task &newTask, int32_t newSlicesPerShare);
  /// Has the caller run the slices of `team` that no one has begun.
  void helpTeam(int32_t team, uint32_t end);
  void waitForTeam(int32_t team);
  /// Returns the value of `numSlices`, once that is not `lastEnd`.
  uint32_t waitForTask(uint32_t lastEnd);
  /// Runs the slices of `share` that no one has begun, and counts them. `end`
  /// is the task's value of `numSlices`.
  uint32_t runSlices(int32_t share, uint32_t end);
  void work(int32_t thread);
  void leaveTakenCPU(int32_t thread);
  void stop();

  /// Counters that different threads write get cache lines of their own.
  struct alignas(64) Counter : std::atomic<uint32_t> {};

  /// Counters go on from task to task, and wrap around.
  Counter numTurns{};
  /// The slices of one share, up to the end of the last task.
  Counter numSlices{};
  /// For each team, the slices that workers have finished, and those that the
  /// caller has left to them.
  std::vector<Counter> finishedByWorkers;
  std::vector<uint32_t> awaited;
  /// For each share, the slices that have been begun.
  std::vector<Counter> begun;
  int32_t numThreads;
  std::atomic<bool> isStopping = false;
  /// A worker may read these two only while it holds an unfinished slice.
  alignas(64) const Task *task = nullptr;
  int32_t slicesPerShare = 1;
  /// Where each thread started its last turn, or -1.
  std::vector<std::atomic<int>> cpus;
  std::timed_mutex turnMutex;
  std::vector<std::thread> workers;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_THREADPOOL_H
