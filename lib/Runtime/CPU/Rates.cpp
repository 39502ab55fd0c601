//===- Rates.cpp - How fast a launch could be -----------------------------===//

#include "Rates.h"

#include "Features.h"

#include <algorithm>
#include <chrono>
#include <cstring>

using namespace qtensor;
using namespace qtensor::runtime;

/// Returns the best rate of a few rounds. `work` returns what it has done.
static double measureRate(ThreadPool &pool,
                          const std::function<double(int32_t share)> &work) {
  using Clock = std::chrono::steady_clock;
  constexpr int kRounds = 5;
  constexpr std::chrono::milliseconds kRoundTime(1);
  ThreadPool::Turn turn(pool);
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::atomic<double> rate = 0;
    Clock::time_point start = Clock::now();
    turn.run([&](int32_t share) {
      double done = 0;
      std::chrono::duration<double> time = Clock::now() - start;
      for (; time < kRoundTime; time = Clock::now() - start)
        done += work(share);
      rate += done / time.count();
    });
    best = std::max(best, rate.load());
  }
  return best;
}

static double measureReading(ThreadPool &pool, std::string_view memory) {
  constexpr size_t kLineBytes = 64, kLeastBytes = 1 << 20;
  size_t part = memory.size() / pool.size();
  return measureRate(pool, [&](int32_t share) {
    // One byte brings in its line.
    const volatile char *first = memory.data() + part * share;
    size_t done = 0;
    for (; part != 0 && done < kLeastBytes; done += part)
      for (size_t offset = 0; offset < part; offset += kLineBytes)
        first[offset];
    return static_cast<double>(done);
  });
}

Rates Rates::measure(const Model &model, size_t arenaSize, ThreadPool &pool) {
  PeakLoops loops = getPeakLoops(model.getVariant());
  // Pages that were never written would all be one page of zeros.
  constexpr size_t kLeastArena = 64 << 10;
  Memory arena(std::max(arenaSize, kLeastArena));
  std::memset(arena.data(), 1, arena.size());
  return {measureRate(pool, [&](int32_t) { return loops.integers(); }),
          measureRate(pool, [&](int32_t) { return loops.floats(); }),
          measureReading(pool, model.getBytes()),
          measureReading(pool, arena.view())};
}

qt_limit Rates::getLimit(const Work &work) const {
  return {work.integerProducts / integerProducts +
              work.floatProducts / floatProducts,
          work.weightBytes / weightBytes + work.tensorBytes / arenaBytes};
}
