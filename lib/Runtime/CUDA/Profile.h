//===- Profile.h - Time each launch on a GPU --------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CUDA_PROFILE_H
#define QTENSOR_LIB_RUNTIME_CUDA_PROFILE_H

#include "Plan.h"

namespace qtensor::runtime::cuda {

/// Runs the launches from `begin` to `end` on `stream`, and adds the time of
/// each to its element of `seconds`.
void profileLaunches(Device device, Plan &plan, uint32_t begin, uint32_t end,
                     CUstream stream, std::span<double> seconds);

} // namespace qtensor::runtime::cuda

#endif // QTENSOR_LIB_RUNTIME_CUDA_PROFILE_H
