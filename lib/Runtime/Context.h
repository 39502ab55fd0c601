//===- Context.h - One caller's runs of a model -----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CONTEXT_H
#define QTENSOR_LIB_RUNTIME_CONTEXT_H

#include "Interrupt.h"
#include "State/Instance.h"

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
  /// `replacement` may be null.
  void setState(Instance *replacement);
  void inferOutputs(std::span<const qt_tensor> inputs,
                    std::span<qt_tensor> outputs) const;

protected:
  explicit Context(const Model &model)
      : model(model),
        sizes(model.getProgram(), model.getPackage().getStates()) {}

  virtual void runChecked(Tensors tensors) = 0;
  /// Adds to `seconds`, which start at zero.
  virtual void profileChecked(Tensors tensors, std::span<double> seconds) = 0;
  virtual void enqueueChecked(Tensors tensors, void *stream) = 0;

  /// Checks the tensors of a run, takes `sizes` from them and from the state,
  /// and calls `body`. If that returns, the state takes its next sizes.
  void call(Tensors tensors, const std::function<void()> &body);
  bool usesState() const { return model.getProgram().state_uses(); }
  /// Throws unless `count` is the number of launches.
  void verifyRoom(size_t count, const char *what) const;

  /// Returns the first bytes of an arena buffer, in host memory.
  using FlagReader =
      std::function<std::span<const char>(uint32_t buffer, size_t bytes)>;
  /// Throws the message of the first of the model's checks that has a flag set.
  void verifyChecks(const RunSizes &runSizes, const FlagReader &read,
                    bool onlyEarly = false) const;
  /// Comes before the variant's first overwrite, and throws instead of letting
  /// a run spoil the state that is already known to fail.
  void beginOverwriting(const RunSizes &runSizes, const FlagReader &read);

  const Model &model;
  /// Those of the current run.
  RunSizes sizes;
  /// Whether the last run got past the checks of its arguments.
  bool hasSizes = false;
  Interrupt interrupt;
  Instance *state = nullptr;

private:
  /// Throws if there is none.
  Instance &getState() const;
  void bind(Tensors tensors, std::span<const StateShape> shapes);
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CONTEXT_H
