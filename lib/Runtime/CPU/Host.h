//===- Host.h - What differs among architectures ----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_HOST_H
#define QTENSOR_LIB_RUNTIME_CPU_HOST_H

#include <cstdint>
#include <string_view>

namespace qtensor::runtime {

/// Whether this CPU has a feature that a target can need, by LLVM's name.
bool hostHasFeature(std::string_view feature);

/// Tells the core that this thread is spinning.
void relaxCore();

/// Rounds to nearest, keeps denormals and masks traps, whatever was set before.
class DefaultFloatMode {
public:
  DefaultFloatMode();
  DefaultFloatMode(const DefaultFloatMode &) = delete;
  DefaultFloatMode &operator=(const DefaultFloatMode &) = delete;
  ~DefaultFloatMode();

private:
  uint64_t saved;
};

/// Does nothing but multiply and add, in registers, and returns the number of
/// products that took.
using PeakLoop = double (*)();

struct PeakLoops {
  PeakLoop integers;
  PeakLoop floats;
};

/// Returns the loops on the instructions of a target that this CPU can run.
PeakLoops getPeakLoops(std::string_view target);

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_HOST_H
