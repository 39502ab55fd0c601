//===- KernelLibrary.h - Load CPU kernels from memory -----------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_KERNELLIBRARY_H
#define QTENSOR_LIB_RUNTIME_CPU_KERNELLIBRARY_H

#include <cstdint>
#include <string_view>

namespace qtensor::runtime {

using Kernel = void (*)(void *const *buffers, const int64_t *sizes,
                        int64_t thread, int64_t threads);

/// A shared library that the system's loader has mapped from an anonymous file.
class KernelLibrary {
public:
  explicit KernelLibrary(std::string_view image);
  KernelLibrary(const KernelLibrary &) = delete;
  KernelLibrary &operator=(const KernelLibrary &) = delete;
  ~KernelLibrary();

  Kernel lookUp(const char *name) const;

private:
  void *handle = nullptr;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_KERNELLIBRARY_H
