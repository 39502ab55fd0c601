//===- ThreadPool.cpp - Threads that share out tasks ----------------------===//

#include "ThreadPool.h"

#include "../Error.h"
#include "Affinity.h"
#include "Quota.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <pthread.h>
#include <span>
#include <utility>

using namespace qtensor::runtime;
using namespace std::chrono_literals;

/// Waits for `counter` to leave `old`, and returns its value. It spins first,
/// since waking a sleeper takes longer than most kernels.
template <typename OnPause>
static uint32_t waitForChange(const std::atomic<uint32_t> &counter,
                              uint32_t old, std::chrono::microseconds spinTime,
                              OnPause onPause) {
  constexpr int kSpinsPerPause = 256;
  auto deadline = std::chrono::steady_clock::now() + spinTime;
  do {
    for (int spin = 0; spin < kSpinsPerPause; ++spin) {
      if (uint32_t value = counter.load(std::memory_order_acquire);
          value != old)
        return value;
      relaxCore();
    }
    onPause();
  } while (std::chrono::steady_clock::now() < deadline);
  counter.wait(old);
  return counter;
}

static uint32_t addAndWake(std::atomic<uint32_t> &counter, uint32_t step = 1) {
  uint32_t value = counter += step;
  counter.notify_all();
  return value;
}

int32_t qtensor::runtime::countAvailableCPUs() {
  cpu_set_t allowed = findAllowedCPUs();
  double count = std::min<double>(CPU_COUNT(&allowed), readCPUQuota());
  return static_cast<int32_t>(std::max(std::ceil(count), 1.0));
}

ThreadPool::ThreadPool(int32_t numThreads) : numThreads(numThreads) {
  if (numThreads < 1 || numThreads > kMaxThreads)
    throw Error(QT_INVALID_ARGUMENT,
                "the number of threads must be from 1 to {}, but is {}",
                kMaxThreads, numThreads);
  begun = std::vector<Counter>(numThreads);
  cpus = std::vector<std::atomic<int>>(numThreads);
  std::fill(cpus.begin(), cpus.end(), -1);
  if (numThreads == 1)
    return;
  cpu_set_t allowed = findAllowedCPUs();
  try {
    for (int32_t thread = 1; thread < numThreads; ++thread) {
      workers.emplace_back(&ThreadPool::work, this, thread);
      pthread_setaffinity_np(workers.back().native_handle(), sizeof(allowed),
                             &allowed);
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  isStopping = true;
  addAndWake(numSlices);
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

uint32_t ThreadPool::runSlices(int32_t share, uint32_t end) {
  uint32_t count = 0, next = begun[share];
  // Nothing is left for a thread that is so late that its task is over.
  for (int32_t left; (left = static_cast<int32_t>(end - next)) > 0;) {
    if (!begun[share].compare_exchange_weak(next, next + 1))
      continue;
    (*task)((share + 1) * slicesPerShare - left);
    ++next;
    ++count;
  }
  return count;
}

void ThreadPool::work(int32_t thread) {
  DefaultFloatMode floatMode;
  for (uint32_t end = 0, turn = 0;;) {
    // A thread that has a share may need this CPU.
    end = waitForChange(numSlices, end, 1ms, std::this_thread::yield);
    if (isStopping)
      return;
    if (uint32_t last = std::exchange(turn, numTurns); last != turn)
      leaveTakenCPU(thread);
    for (int32_t share = thread; uint32_t count = runSlices(share, end);
         share = (share + 1) % numThreads)
      addAndWake(numSlicesByWorkers, count);
  }
}

void ThreadPool::run(const Task &newTask, int32_t newSlicesPerShare) {
  if (numThreads * newSlicesPerShare == 1)
    return newTask(0);
  task = &newTask;
  slicesPerShare = newSlicesPerShare;
  uint32_t finished = numSlicesByWorkers;
  uint32_t expected = finished + numThreads * slicesPerShare;
  uint32_t end = addAndWake(numSlices, slicesPerShare);
  // Workers go up from their own shares, so this thread goes down.
  for (int32_t share = numThreads; share > 0; --share)
    expected -= runSlices(share % numThreads, end);
  // To yield would give another process a whole time slice, for every task.
  while (finished != expected)
    finished = waitForChange(numSlicesByWorkers, finished, 200us, [] {});
}

ThreadPool::Turn::Turn(ThreadPool &pool, const Interrupt &interrupt)
    : pool(pool), lock(pool.turnMutex, std::try_to_lock) {
  while (!lock && !lock.try_lock_for(Interrupt::kPeriod))
    interrupt.ask();
  pool.cpus.front().store(sched_getcpu(), std::memory_order_relaxed);
  ++pool.numTurns;
}
