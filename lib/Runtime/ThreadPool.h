//===- ThreadPool.h - Threads that run one task together --------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_THREADPOOL_H
#define QTENSOR_LIB_RUNTIME_THREADPOOL_H

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace qtensor::runtime {

/// Runs a task on all of its threads at once, the caller's among them. A kernel
/// takes microseconds, so the threads enter once for a whole schedule and meet
/// at a barrier between kernels.
class ThreadPool {
public:
  static constexpr int32_t kMaxThreads = 1024;

  /// Zero is one thread for each CPU that the process may use.
  explicit ThreadPool(int32_t numThreads);
  ~ThreadPool();

  int32_t size() const { return numThreads; }

  /// Calls `task` with each thread's index. Concurrent callers take turns.
  void run(const std::function<void(int32_t thread)> &task);

  /// Within a task, waits until all threads have called this.
  void synchronize();

private:
  void work(int32_t thread);
  void leaveTakenCPU(int32_t thread);
  void stop();

  /// Counters that different threads write get cache lines of their own.
  struct alignas(64) Counter : std::atomic<uint32_t> {};

  Counter numTasks{};
  Counter numArrived{};
  Counter numBarriers{};
  int32_t numThreads;
  /// Null tells the workers to exit.
  const std::function<void(int32_t)> *task = nullptr;
  /// Where each thread started its last task, or -1.
  std::vector<std::atomic<int>> cpus;
  std::mutex runMutex;
  std::vector<std::thread> workers;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_THREADPOOL_H
