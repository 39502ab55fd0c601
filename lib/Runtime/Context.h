//===- Context.h - One caller's runs of a model -----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CONTEXT_H
#define QTENSOR_LIB_RUNTIME_CONTEXT_H

#include "Interrupt.h"
#include "Model.h"
#include "Signature.h"

#include <functional>

namespace qtensor::runtime {

/// Checks each run's arguments, and leaves the run to a subclass for the kind
/// of device.
class Context {
public:
  virtual ~Context() = default;

  /// Runs the model on tensors in host memory.
  void run(Tensors tensors);
  /// Like `run`, and stores the time of each launch in `seconds`.
  void profile(Tensors tensors, std::span<double> seconds);
  /// Like `profile`, with a time for each of `threads` shares of each launch.
  virtual void profileShares(Tensors tensors, std::span<double> seconds,
                             int32_t threads);
  /// Stores the limits of each launch, at the sizes of the last run.
  virtual void findLimits(std::span<qt_limit> limits);
  /// Queues a run on tensors in device memory.
  void enqueue(Tensors tensors, void *stream);
  /// Waits for the runs that `enqueue` has queued.
  virtual void wait() {}

  void setInterrupt(Interrupt replacement) { interrupt = replacement; }

protected:
  explicit Context(const Model &model)
      : model(model), sizes(model.getProgram()) {}

  virtual void runChecked(Tensors tensors) = 0;
  /// Adds to `seconds`, which start at zero.
  virtual void profileChecked(Tensors tensors, std::span<double> seconds) = 0;
  virtual void enqueueChecked(Tensors tensors, void *stream) = 0;

  /// Checks the tensors of a run, and takes `sizes` from them.
  void bind(Tensors tensors);
  /// Throws unless `count` is the number of launches.
  void verifyRoom(size_t count, const char *what) const;

  /// Throws the message of the first of the model's checks that has a flag set.
  /// `read` returns the first bytes of an arena buffer, in host memory.
  void verifyChecks(
      const RunSizes &runSizes,
      const std::function<std::span<const char>(uint32_t buffer, size_t bytes)>
          &read) const;

  const Model &model;
  /// Those of the current run.
  RunSizes sizes;
  /// Whether the last run got past the checks of its arguments.
  bool hasSizes = false;
  Interrupt interrupt;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CONTEXT_H
