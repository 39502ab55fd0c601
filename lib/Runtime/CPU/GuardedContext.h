//===- GuardedContext.h - Catch kernels that stray --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_GUARDEDCONTEXT_H
#define QTENSOR_LIB_RUNTIME_CPU_GUARDEDCONTEXT_H

#include "CPUContext.h"

namespace qtensor::runtime {

/// A debugging aid that checks generated code. It runs a model twice, with each
/// buffer on pages of its own: once right after a page that cannot be touched,
/// and once right before one. So a kernel that leaves a buffer faults. Memory
/// starts with other bytes each time, which shows up a result that depends on
/// what was never written.
class GuardedContext final : public CPUContext {
public:
  using CPUContext::CPUContext;

  /// Whether the environment asks for this context.
  static bool isRequested();

private:
  void runChecked(Tensors tensors) override;
  /// Returns the bytes of each output.
  std::vector<std::string> runGuarded(Tensors tensors, bool guardsEnds);
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_GUARDEDCONTEXT_H
