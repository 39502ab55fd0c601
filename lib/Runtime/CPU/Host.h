//===- Host.h - What differs among architectures ----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_HOST_H
#define QTENSOR_LIB_RUNTIME_CPU_HOST_H

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace qtensor::runtime {

/// Does nothing but multiply and add, in registers, and returns the number of
/// products that took.
using PeakLoop = double (*)();

/// A part of the instruction set that a variant can need.
struct Feature {
  /// As LLVM spells it.
  std::string_view name;
  /// Whether both the CPU and the operating system support it.
  bool (*isPresent)();
  /// If a process must ask before it uses the feature: asks, and returns the
  /// reason for a refusal.
  std::optional<std::string> (*request)() = nullptr;
  /// The loops of any instructions for products that it brings.
  PeakLoop integerLoop = nullptr;
  PeakLoop floatLoop = nullptr;
};

/// Returns this architecture's features. The first is the baseline, which has
/// both loops. A later feature's loop is faster than an earlier one's.
std::span<const Feature> getHostFeatures();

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

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_HOST_H
