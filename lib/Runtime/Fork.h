//===- Fork.h - What a forked child must not inherit ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_FORK_H
#define QTENSOR_LIB_RUNTIME_FORK_H

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

namespace qtensor::runtime {

/// Returns a number that is one higher in a forked child than in its parent.
uint32_t getGeneration();

/// Holds an object that each process makes for itself. A child abandons the one
/// that it inherits, whose threads are gone and whose locks may be taken.
template <typename T>
class PerProcess {
public:
  template <typename... Args>
  explicit PerProcess(Args... arguments)
      : make([=] { return new Entry{getGeneration(), T(arguments...)}; }),
        entry(make()) {}
  ~PerProcess() {
    if (entry.load()->generation == getGeneration())
      delete entry;
  }

  T &get() {
    Entry *found = entry;
    if (found->generation == getGeneration())
      return found->object;
    std::unique_ptr<Entry> own(make());
    // Another of the child's threads may have been quicker.
    if (entry.compare_exchange_strong(found, own.get()))
      found = own.release();
    return found->object;
  }

private:
  struct Entry {
    uint32_t generation;
    T object;
  };

  std::function<Entry *()> make;
  std::atomic<Entry *> entry;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_FORK_H
