//===- Launch.h - Running a kernel ------------------------------*- C++ -*-===//

#ifndef QTENSOR_TEST_SOFTWAREGPU_LAUNCH_H
#define QTENSOR_TEST_SOFTWAREGPU_LAUNCH_H

#include "DeviceMemory.h"
#include "Kernel.h"

namespace qtensor::softgpu {

/// A kernel's arguments, and a grid of one dimension.
struct Launch {
  std::vector<uint64_t> arguments;
  uint32_t blocks;
  uint32_t threads;
  uint32_t sharedBytes;
  /// Whether it may overlap the kernel in front, until `griddepcontrol.wait`.
  bool startsEarly;

  /// Fails if the kernel or the hardware does not allow these sizes.
  void checkLimits(const Kernel &kernel) const;
  void run(const Kernel &kernel, DeviceMemory &memory) const;
};

} // namespace qtensor::softgpu

#endif // QTENSOR_TEST_SOFTWAREGPU_LAUNCH_H
