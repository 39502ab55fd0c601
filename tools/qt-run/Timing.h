//===- Timing.h - Time a model, and each of its launches --------*- C++ -*-===//

#ifndef QTENSOR_TOOLS_QT_RUN_TIMING_H
#define QTENSOR_TOOLS_QT_RUN_TIMING_H

#include "qtensor-c/Runtime.h"

#include <span>
#include <stdexcept>

namespace qtensor {

inline void check(qt_status status) {
  if (status != QT_OK)
    throw std::runtime_error(qt_last_error());
}

/// A run of a model on tensors in host memory, which can be repeated.
struct Run {
  /// Each run starts from a fresh state, so a cache never fills up.
  void resetState() const {
    if (state)
      check(qt_state_reset(state));
  }
  qt_status tryOnHost() const {
    resetState();
    return qt_context_run(context, inputs.data(), inputs.size(), outputs.data(),
                          outputs.size());
  }
  void onHost() const { check(tryOnHost()); }

  const qt_model *model;
  qt_context *context;
  /// Null if the model keeps none.
  qt_state *state;
  std::span<const qt_tensor> inputs, outputs;
};

/// These print what they measure.
void benchmarkCPU(const Run &run, int32_t threads);
/// Times the run on copies of its tensors that stay on the GPU.
void benchmarkGPU(const Run &run);
void printProfile(const Run &run);

} // namespace qtensor

#endif // QTENSOR_TOOLS_QT_RUN_TIMING_H
