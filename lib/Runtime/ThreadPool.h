//===- ThreadPool.h - Threads that share out tasks --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_THREADPOOL_H
#define QTENSOR_LIB_RUNTIME_THREADPOOL_H

#include "Host.h"

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace qtensor::runtime {

/// Splits each task into a share for every thread, the caller's among them. A
/// thread starts with its own share, whose data it is likely to have cached,
/// and then takes those that no one has begun. So no task waits for a thread
/// that is asleep, or that has no CPU.
class ThreadPool {
public:
  static constexpr int32_t kMaxThreads = 1024;

  using Task = std::function<void(int32_t share)>;

  /// One caller's use of the pool, for a series of tasks. Other callers wait.
  class Turn {
  public:
    explicit Turn(ThreadPool &pool);

    /// Calls `task` once for each share, and waits for them all.
    void run(const Task &task) const { pool.run(task); }

  private:
    ThreadPool &pool;
    std::lock_guard<std::mutex> lock;
    DefaultFloatMode floatMode;
  };

  /// Zero is one thread for each CPU that the process may use.
  explicit ThreadPool(int32_t numThreads);
  ~ThreadPool();

  int32_t size() const { return numThreads; }

private:
  void run(const Task &newTask);
  /// Runs a share of the task with that number, unless another thread has it.
  bool tryShare(int32_t share, uint32_t taskNumber);
  void work(int32_t thread);
  void leaveTakenCPU(int32_t thread);
  void stop();

  /// Counters that different threads write get cache lines of their own.
  struct alignas(64) Counter : std::atomic<uint32_t> {};

  /// These three wrap around.
  Counter numTurns{};
  Counter numTasks{};
  Counter numSharesByWorkers{};
  /// For each share, the number of the last task in which it was begun.
  std::vector<Counter> begun;
  int32_t numThreads;
  std::atomic<bool> isStopping = false;
  /// A worker may read this only while it holds an unfinished share.
  alignas(64) const Task *task = nullptr;
  /// Where each thread started its last turn, or -1.
  std::vector<std::atomic<int>> cpus;
  std::mutex turnMutex;
  std::vector<std::thread> workers;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_THREADPOOL_H
