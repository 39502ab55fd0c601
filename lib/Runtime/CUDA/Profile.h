//===- Profile.h - Time each launch on a GPU --------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CUDA_PROFILE_H
#define QTENSOR_LIB_RUNTIME_CUDA_PROFILE_H

#include "Plan.h"

namespace qtensor::runtime::cuda {

/// Runs `plan` on `stream`, and adds the time of each launch to `seconds`.
void profileLaunches(const Module &module, Plan &plan, CUstream stream,
                     Interrupt &interrupt,
                     const std::function<void()> &beforeOverwrite,
                     std::span<double> seconds);

} // namespace qtensor::runtime::cuda

#endif // QTENSOR_LIB_RUNTIME_CUDA_PROFILE_H
