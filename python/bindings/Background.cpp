//===- Background.cpp - Work that Ctrl-C need not wait for ----------------===//

#include "Background.h"

#include "Signals.h"

#include <future>
#include <pthread.h>

using namespace qtensor_python;

using Task = std::packaged_task<void()>;

/// The compiler recurses, and a thread's default may be as little as 2 MB.
constexpr size_t kStackSize = 64 << 20;

namespace {
/// Holds up the exit of the process, which destroys what LLVM's code needs.
struct AbandonedThreads {
  ~AbandonedThreads() {
    // A forked child has none of its parent's threads.
    for (auto [process, thread] : threads)
      if (process == getpid())
        pthread_join(thread, nullptr);
  }

  std::vector<std::pair<pid_t, pthread_t>> threads;
};
} // namespace

/// The new thread takes over `task`, which stays if none can be started.
static std::optional<pthread_t> startThread(std::unique_ptr<Task> &task) {
  auto run = [](void *started) -> void * {
    (*std::unique_ptr<Task>(static_cast<Task *>(started)))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackSize);
  pthread_t thread;
  int error = pthread_create(&thread, &attributes, run, task.get());
  pthread_attr_destroy(&attributes);
  if (error)
    return std::nullopt;
  (void)task.release();
  return thread;
}

bool qtensor_python::runInterruptibly(std::function<void()> work) {
  nb::gil_scoped_release release;
  auto task = std::make_unique<Task>(std::move(work));
  std::future<void> result = task->get_future();
  // Only the main thread runs signal handlers.
  if (auto thread = isMainThread() ? startThread(task) : std::nullopt) {
    while (result.wait_for(SignalPoll::kPeriod) != std::future_status::ready) {
      if (runSignalHandlers()) {
        // It is made after LLVM's objects, and so destroyed before them.
        static AbandonedThreads abandoned;
        abandoned.threads.emplace_back(getpid(), *thread);
        return false;
      }
    }
    pthread_join(*thread, nullptr);
  } else {
    (*task)();
  }
  result.get();
  return true;
}
