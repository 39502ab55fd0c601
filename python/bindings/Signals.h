//===- Signals.h - Let Ctrl-C stop a long call ------------------*- C++ -*-===//
//
// Python's handler in C only notes a signal. The one that raises
// KeyboardInterrupt runs when the main thread next asks for it, with the GIL.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_PYTHON_BINDINGS_SIGNALS_H
#define QTENSOR_PYTHON_BINDINGS_SIGNALS_H

#include "Common.h"

#include <chrono>
#include <unistd.h>

namespace qtensor_python {

inline bool isMainThread() { return gettid() == getpid(); }

/// Runs the handlers of pending signals, and returns whether one has raised an
/// exception, which is left set. The caller need not hold the GIL.
inline bool runSignalHandlers() {
  if (!isMainThread())
    return false;
  nb::gil_scoped_acquire gil;
  return PyErr_CheckSignals() != 0;
}

/// Runs signal handlers for code that asks too often to take the GIL each time.
class SignalPoll {
public:
  static constexpr std::chrono::milliseconds kPeriod{50};

  /// Returns whether a handler has raised an exception, now or before.
  bool operator()() {
    if (!hasRaised && Clock::now() >= due) {
      hasRaised = runSignalHandlers();
      due = Clock::now() + kPeriod;
    }
    return hasRaised;
  }

  /// Throws that exception, if there is one. This needs the GIL.
  void rethrow() const {
    if (hasRaised)
      throw nb::python_error();
  }

private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point due = Clock::now() + kPeriod;
  bool hasRaised = false;
};

} // namespace qtensor_python

#endif // QTENSOR_PYTHON_BINDINGS_SIGNALS_H
