//===- ThreadPool.cpp - Threads that run one task together ----------------===//

#include "ThreadPool.h"

#include "Error.h"
#include "Host.h"

#include <algorithm>
#include <chrono>
#include <sched.h>
#include <span>

using namespace qtensor::runtime;
using namespace std::chrono_literals;

/// Waits for `counter` to leave `old`. It spins first, since waking a sleeper
/// takes longer than most kernels. It yields while it does, in case the thread
/// that it waits for needs this core.
static void waitForChange(const std::atomic<uint32_t> &counter, uint32_t old) {
  constexpr int kSpinsPerYield = 256;
  constexpr auto kSpinTime = 1ms;
  auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < kSpinsPerYield; ++spin) {
      if (counter.load(std::memory_order_acquire) != old)
        return;
      relaxCore();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  counter.wait(old);
}

static void advance(std::atomic<uint32_t> &counter) {
  ++counter;
  counter.notify_all();
}

static int32_t countAvailableCPUs() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0
             ? CPU_COUNT(&allowed)
             : 1;
}

ThreadPool::ThreadPool(int32_t requested)
    : numThreads(requested == 0 ? countAvailableCPUs() : requested) {
  if (numThreads < 1 || numThreads > kMaxThreads)
    throw Error(QT_INVALID_ARGUMENT,
                "the number of threads must be from 1 to {}, but is {}",
                kMaxThreads, numThreads);
  cpus = std::vector<std::atomic<int>>(numThreads);
  std::fill(cpus.begin(), cpus.end(), -1);
  try {
    for (int32_t thread = 1; thread < numThreads; ++thread)
      workers.emplace_back(&ThreadPool::work, this, thread);
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  task = nullptr;
  advance(numTasks);
  for (std::thread &worker : workers)
    worker.join();
}

/// Linux can leave two threads that yield to each other on one CPU for most of
/// a second, while another is idle. So the later thread moves, and is not
/// pinned.
void ThreadPool::leaveTakenCPU(int32_t thread) {
  std::span earlier = std::span(cpus).first(thread);
  cpu_set_t allowed;
  if (std::count(earlier.begin(), earlier.end(), sched_getcpu()) != 0 &&
      sched_getaffinity(0, sizeof(allowed), &allowed) == 0 &&
      CPU_COUNT(&allowed) >= numThreads) {
    cpu_set_t free = allowed;
    for (int cpu : earlier)
      CPU_CLR(cpu, &free);
    sched_setaffinity(0, sizeof(free), &free);
    sched_setaffinity(0, sizeof(allowed), &allowed);
  }
  cpus[thread].store(sched_getcpu(), std::memory_order_relaxed);
}

void ThreadPool::work(int32_t thread) {
  for (uint32_t done = 0;; ++done) {
    waitForChange(numTasks, done);
    if (!task)
      return;
    leaveTakenCPU(thread);
    (*task)(thread);
    synchronize();
  }
}

void ThreadPool::run(const std::function<void(int32_t)> &newTask) {
  std::lock_guard lock(runMutex);
  task = &newTask;
  cpus.front().store(sched_getcpu(), std::memory_order_relaxed);
  advance(numTasks);
  newTask(0);
  synchronize();
}

void ThreadPool::synchronize() {
  uint32_t barrier = numBarriers.load(std::memory_order_acquire);
  if (++numArrived != static_cast<uint32_t>(numThreads))
    return waitForChange(numBarriers, barrier);
  numArrived.store(0, std::memory_order_relaxed);
  advance(numBarriers);
}
