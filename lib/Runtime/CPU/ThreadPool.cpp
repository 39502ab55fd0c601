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

/// Returns whether `counter` leaves `old` within `spinTime`. A thread spins
/// before it sleeps, since waking takes longer than most kernels.
template <typename OnPause>
static bool spinForChange(const std::atomic<uint32_t> &counter, uint32_t old,
                          std::chrono::microseconds spinTime, OnPause onPause) {
  constexpr int kSpinsPerPause = 256;
  auto deadline = std::chrono::steady_clock::now() + spinTime;
  do {
    for (int spin = 0; spin < kSpinsPerPause; ++spin) {
      if (counter.load(std::memory_order_relaxed) != old)
        return true;
      relaxCore();
    }
    onPause();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

static uint32_t addAndWakeOne(std::atomic<uint32_t> &counter, uint32_t step) {
  uint32_t value = counter += step;
  counter.notify_one();
  return value;
}

/// Other threads keep a cache line for as long as no one writes to it.
static void noteCurrentCPU(std::atomic<int> &place) {
  if (int cpu = sched_getcpu(); place.load(std::memory_order_relaxed) != cpu)
    place.store(cpu, std::memory_order_relaxed);
}

int32_t qtensor::runtime::countAvailableCPUs() {
  cpu_set_t allowed = findAllowedCPUs();
  double count = std::min<double>(CPU_COUNT(&allowed), readCPUQuota());
  return static_cast<int32_t>(std::max(std::ceil(count), 1.0));
}

void ThreadPool::verifySize(int64_t numThreads) {
  if (numThreads < 1 || numThreads > kMaxThreads)
    throw Error(QT_INVALID_ARGUMENT,
                "the number of threads must be from 1 to {}, but is {}",
                kMaxThreads, numThreads);
}

ThreadPool::ThreadPool(int32_t numThreads) : numThreads(numThreads) {
  verifySize(numThreads);
  begun = std::vector<Counter>(numThreads);
  finishedByWorkers = std::vector<Counter>((numThreads - 1) / kTeamSize + 1);
  awaited.resize(finishedByWorkers.size());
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
  ++numSlices;
  numSlices.notify_all();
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
  noteCurrentCPU(cpus[thread]);
}

uint32_t ThreadPool::runSlices(int32_t share, uint32_t end) {
  uint32_t count = 0, next = begun[share];
  // Nothing is left for a thread that is so late that its task is over.
  for (int32_t left; (left = static_cast<int32_t>(end - next)) > 0;) {
    if (!begun[share].compare_exchange_weak(next, next + 1))
      continue;
    task((share + 1) * slicesPerShare - left);
    ++next;
    ++count;
  }
  return count;
}

uint32_t ThreadPool::waitForTask(uint32_t lastEnd) {
  // A thread that has a share may need this CPU.
  if (!spinForChange(numSlices, lastEnd, 1ms, std::this_thread::yield)) {
    numSlices.wait(lastEnd);
    // Each sleeper wakes two more, so that the caller pays for only one.
    numSlices.notify_one();
    numSlices.notify_one();
  }
  return numSlices;
}

void ThreadPool::work(int32_t thread) {
  DefaultFloatMode floatMode;
  for (uint32_t end = 0, turn = 0;;) {
    end = waitForTask(end);
    if (isStopping)
      return;
    if (uint32_t last = std::exchange(turn, numTurns); last != turn)
      leaveTakenCPU(thread);
    for (int32_t share = thread; uint32_t count = runSlices(share, end);
         share = (share + 1) % numThreads)
      addAndWakeOne(finishedByWorkers[share / kTeamSize], count);
  }
}

void ThreadPool::helpTeam(int32_t team, uint32_t end) {
  if (finishedByWorkers[team] == awaited[team])
    return;
  int32_t first = team * kTeamSize;
  for (int32_t share = first + getTeamSize(team) - 1; share >= first; --share)
    awaited[team] -= runSlices(share, end);
}

void ThreadPool::waitForTeam(int32_t team) {
  const Counter &finished = finishedByWorkers[team];
  // To yield would give another process a whole time slice, for every task.
  for (uint32_t count; (count = finished) != awaited[team];)
    if (!spinForChange(finished, count, 200us, [] {}))
      finished.wait(count);
}

void ThreadPool::run(Task newTask, int32_t newSlicesPerShare) {
  if (numThreads == 1) {
    for (int32_t slice = 0; slice < newSlicesPerShare; ++slice)
      newTask(slice);
    return;
  }
  task = newTask;
  slicesPerShare = newSlicesPerShare;
  uint32_t end = addAndWakeOne(numSlices, slicesPerShare);
  auto numTeams = static_cast<int32_t>(awaited.size());
  for (int32_t team = 0; team < numTeams; ++team)
    awaited[team] += getTeamSize(team) * newSlicesPerShare;
  awaited.front() -= runSlices(0, end);
  // Workers go up from their own shares, so this thread goes down.
  for (int32_t team = numTeams - 1; team >= 0; --team)
    helpTeam(team, end);
  for (int32_t team = 0; team < numTeams; ++team)
    waitForTeam(team);
}

ThreadPool::Turn::Turn(ThreadPool &pool, const Interrupt &interrupt)
    : pool(pool), lock(pool.turnMutex, std::try_to_lock) {
  while (!lock && !lock.try_lock_for(Interrupt::kPeriod))
    interrupt.ask();
  noteCurrentCPU(pool.cpus.front());
  ++pool.numTurns;
}
