//===- KernelLibrary.cpp - Load CPU kernels from memory -------------------===//

#include "KernelLibrary.h"

#include "../Error.h"

#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <memory>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace qtensor;
using namespace qtensor::runtime;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE *)>;

/// The loader answers a path that it has seen with the library that it loaded
/// then, and a descriptor's number is used again. An inode's is not while it is
/// mapped, so the path spells that out, in steps that lead nowhere.
static std::string getUniquePath(int descriptor, uint64_t inode) {
  std::string path = "/proc/self/fd/./";
  for (; inode != 0; inode /= 2)
    path += inode % 2 != 0 ? "./" : "/";
  return path + std::to_string(descriptor);
}

KernelLibrary::KernelLibrary(std::string_view image) {
  int descriptor = memfd_create("qtensor-kernels", MFD_CLOEXEC);
  File file(descriptor < 0 ? nullptr : fdopen(descriptor, "w"), std::fclose);
  struct stat status;
  if (!file ||
      std::fwrite(image.data(), 1, image.size(), file.get()) != image.size() ||
      std::fflush(file.get()) != 0 || fstat(descriptor, &status) != 0)
    throw Error(QT_OUT_OF_RESOURCES, "cannot load the model's kernels: {}",
                std::strerror(errno));

  std::string path = getUniquePath(descriptor, status.st_ino);
  handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle)
    return;
  std::string cause = dlerror();
  if (cause.starts_with(path + ": "))
    cause.erase(0, path.size() + 2);
  if (!File(std::fopen(path.c_str(), "re"), std::fclose))
    throw Error(errno == ENOENT ? QT_IO_ERROR : QT_OUT_OF_RESOURCES,
                "cannot load the model's kernels through /proc: {}", cause);
  throw Error(QT_BAD_MODEL, "cannot load the model's kernels: {}", cause);
}

KernelLibrary::~KernelLibrary() { dlclose(handle); }

Kernel KernelLibrary::lookUp(const char *name) const {
  void *function = dlsym(handle, name);
  if (!function)
    throw Error(QT_BAD_MODEL, "the model has no kernel '{}'", name);
  return reinterpret_cast<Kernel>(function);
}
