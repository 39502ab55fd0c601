//===- Interrupt.h - Let the caller stop a run ------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_INTERRUPT_H
#define QTENSOR_LIB_RUNTIME_INTERRUPT_H

#include "Error.h"

#include <chrono>
#include <utility>

namespace qtensor::runtime {

/// Asks the caller, now and then, whether to stop a run that may never end.
class Interrupt {
public:
  static constexpr std::chrono::milliseconds kPeriod{50};

  Interrupt() = default;
  Interrupt(qt_interrupt_callback callback, void *data)
      : callback(callback), data(data) {}

  /// Starts a run, whose first question is a whole period away.
  void reset() { due = {}; }

  /// Returns true once in each period.
  bool isDue() {
    if (!callback)
      return false;
    Clock::time_point now = Clock::now();
    if (now < due)
      return false;
    return std::exchange(due, now + kPeriod) != Clock::time_point();
  }

  /// Throws `QT_INTERRUPTED` if the caller wants to stop.
  void ask() const {
    if (callback && callback(data))
      throw Error(QT_INTERRUPTED, "the run was interrupted");
  }

  void askIfDue() {
    if (isDue())
      ask();
  }

private:
  using Clock = std::chrono::steady_clock;

  qt_interrupt_callback callback = nullptr;
  void *data = nullptr;
  Clock::time_point due;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_INTERRUPT_H
