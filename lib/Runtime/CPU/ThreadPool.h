//===- ThreadPool.h - Threads that share out tasks --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_THREADPOOL_H
#define QTENSOR_LIB_RUNTIME_CPU_THREADPOOL_H

#include "../Interrupt.h"
#include "Host.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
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

  /// Refers to a function of a slice's number. A `std::function` would be one
  /// more cache line for each worker to fetch.
  class Task {
  public:
    Task() = default;
    template <typename Function>
    Task(const Function &function)
        : callee(&function), call([](const void *erased, int32_t slice) {
            (*static_cast<const Function *>(erased))(slice);
          }) {}

    void operator()(int32_t slice) const { call(callee, slice); }

  private:
    const void *callee = nullptr;
    void (*call)(const void *, int32_t) = nullptr;
  };

  /// One caller's use of the pool, for a series of tasks. Other callers wait.
  class Turn {
  public:
    explicit Turn(ThreadPool &pool, const Interrupt &interrupt = {});

    /// Calls `task` once for each slice of each share, and waits for them all.
    void run(Task task, int32_t slicesPerShare = 1) const {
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

  void run(Task newTask, int32_t newSlicesPerShare);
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
  alignas(64) std::atomic<uint32_t> numSlices = 0;
  /// These two reach a worker in the same cache line. It may read them only
  /// while it holds an unfinished slice.
  int32_t slicesPerShare = 1;
  Task task;
  /// For each team, the slices that workers have finished, and those that the
  /// caller has left to them.
  alignas(64) std::vector<Counter> finishedByWorkers;
  std::vector<uint32_t> awaited;
  /// For each share, the slices that have been begun.
  std::vector<Counter> begun;
  int32_t numThreads;
  std::atomic<bool> isStopping = false;
  /// Where each thread started its last turn, or -1.
  std::vector<std::atomic<int>> cpus;
  std::timed_mutex turnMutex;
  std::vector<std::thread> workers;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_THREADPOOL_H
