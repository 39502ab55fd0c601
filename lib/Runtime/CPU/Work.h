//===- Work.h - What a launch has to do -------------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_WORK_H
#define QTENSOR_LIB_RUNTIME_CPU_WORK_H

#include "Frame.h"

namespace qtensor::runtime {

struct Work {
  double integerProducts = 0;
  double floatProducts = 0;
  double weightBytes = 0;
  /// Those that are read or written, but for constants.
  double tensorBytes = 0;
};

/// Returns the work of a launch on all of `frames`, which share its weights.
Work countWork(const qtm::Variant &variant, uint32_t launch,
               std::span<Frame *const> frames);

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_WORK_H
