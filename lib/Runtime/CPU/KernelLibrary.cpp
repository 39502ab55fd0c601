//===- KernelLibrary.cpp - Load CPU kernels from memory -------------------===//

#include "KernelLibrary.h"

#include "../Error.h"

#include <cstring>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace qtensor;
using namespace qtensor::runtime;

KernelLibrary::KernelLibrary(std::string_view image)
    : file(memfd_create("qtensor-kernels", MFD_CLOEXEC)) {
  bool isWritten =
      file >= 0 && write(file, image.data(), image.size()) == std::ssize(image);
  if (isWritten)
    handle = dlopen(std::format("/proc/self/fd/{}", file).c_str(),
                    RTLD_NOW | RTLD_LOCAL);
  if (handle)
    return;
  std::string cause = isWritten ? dlerror() : std::strerror(errno);
  close(file);
  throw Error(isWritten ? QT_BAD_MODEL : QT_OUT_OF_RESOURCES,
              "cannot load the model's kernels: {}", cause);
}

KernelLibrary::~KernelLibrary() {
  dlclose(handle);
  close(file);
}

Kernel KernelLibrary::lookUp(const char *name) const {
  void *function = dlsym(handle, name);
  if (!function)
    throw Error(QT_BAD_MODEL, "the model has no kernel '{}'", name);
  return reinterpret_cast<Kernel>(function);
}
