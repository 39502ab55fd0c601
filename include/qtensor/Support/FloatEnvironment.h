//===- FloatEnvironment.h - Compute in IEEE 754's default mode --*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_FLOATENVIRONMENT_H
#define QTENSOR_SUPPORT_FLOATENVIRONMENT_H

#include <cfenv>

namespace mlir::qtensor {

/// While it lives, this thread rounds to nearest and keeps denormals, whatever
/// the program around us has set, as with `torch.set_flush_denormal`.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment &) = delete;
  DefaultFloatEnvironment &operator=(const DefaultFloatEnvironment &) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_FLOATENVIRONMENT_H
