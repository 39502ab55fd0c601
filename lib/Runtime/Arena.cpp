//===- Arena.cpp - Memory that comes back when it is idle -----------------===//

#include "Arena.h"

#include "Fork.h"

#include <chrono>
#include <csignal>
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>
#include <utility>

using namespace qtensor::runtime;

/// A smaller arena is not worth a lock in each call.
constexpr size_t kLeastWatchedBytes = size_t{1} << 20;
/// Pages go back once a whole period has passed without a use.
constexpr std::chrono::seconds kIdlePeriod(2);

namespace {
/// Has a thread only while some arena has pages to give back.
class Reclaimer {
public:
  static Reclaimer &get() {
    // Its thread may outlive the destructors of statics.
    static auto *reclaimer = new PerProcess<Reclaimer>;
    return reclaimer->get();
  }

  void setInUse(char *arena, size_t bytes) {
    std::lock_guard lock(mutex);
    Usage &usage = arenas[arena];
    usage.current = bytes;
    usage.recent = std::max(usage.recent, bytes);
    usage.resident = std::max(usage.resident, bytes);
    isRunning = isRunning || start();
  }

  void forget(char *arena) {
    std::lock_guard lock(mutex);
    arenas.erase(arena);
  }

private:
  /// The bytes that are needed now, that were in this period, and that may have
  /// pages.
  struct Usage {
    size_t current = 0, recent = 0, resident = 0;
  };

  bool start();
  /// Returns whether any arena is left to watch.
  bool reclaim();

  std::mutex mutex;
  std::map<char *, Usage> arenas;
  bool isRunning = false;
};
} // namespace

bool Reclaimer::start() {
  auto run = [](void *self) -> void * {
    do
      std::this_thread::sleep_for(kIdlePeriod);
    while (static_cast<Reclaimer *>(self)->reclaim());
    return nullptr;
  };
  // The thread must take none of the program's signals.
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  pthread_t thread;
  bool hasStarted = pthread_create(&thread, nullptr, run, this) == 0;
  pthread_sigmask(SIG_SETMASK, &old, nullptr);
  if (hasStarted)
    pthread_detach(thread);
  return hasStarted;
}

bool Reclaimer::reclaim() {
  auto page = static_cast<size_t>(getpagesize());
  std::lock_guard lock(mutex);
  for (auto &[arena, usage] : arenas) {
    // A large block starts on a page, and has room up to the end of its last.
    size_t kept = (usage.recent + page - 1) / page * page;
    if (usage.resident > kept)
      madvise(arena + kept, usage.resident - kept, MADV_DONTNEED);
    usage.resident = std::exchange(usage.recent, usage.current);
  }
  std::erase_if(arenas,
                [](const auto &entry) { return entry.second.resident == 0; });
  return isRunning = !arenas.empty();
}

Arena::~Arena() {
  if (size() >= kLeastWatchedBytes)
    Reclaimer::get().forget(data());
}

void Arena::claim(size_t bytes) {
  if (bytes > size() && size() >= kLeastWatchedBytes)
    Reclaimer::get().forget(data());
  memory.growTo(bytes);
  if (size() >= kLeastWatchedBytes)
    Reclaimer::get().setInUse(data(), bytes);
}

void Arena::release() { claim(0); }
