//===- StateMemory.cpp - An instance's bytes ------------------------------===//

#include "StateMemory.h"

#include "../Error.h"

#include <sys/mman.h>

using namespace qtensor::runtime;

StateMemory::StateMemory(size_t size, std::optional<cuda::Device> device)
    : size(size), device(device) {
  if (device) {
    cuda::DeviceScope scope(*device);
    onDevice = cuda::allocate(*device, size, "the state");
    bytes = reinterpret_cast<char *>(onDevice.get());
    return;
  }
  void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED)
    throw Error(QT_OUT_OF_RESOURCES, "cannot reserve {} bytes for the state",
                size);
  // A huge page would take the room of many positions for the first one.
  madvise(pages, size, MADV_NOHUGEPAGE);
  bytes = static_cast<char *>(pages);
}

StateMemory::~StateMemory() {
  if (!device)
    munmap(bytes, size);
}

void StateMemory::onHost(size_t offset, size_t count, bool isWritten,
                         const std::function<void(char *)> &visit) const {
  if (count == 0)
    return;
  if (!device)
    return visit(bytes + offset);
  cuda::DeviceScope scope(*device);
  auto transfer = [&](const char *to, const char *from) {
    cuda::copy(cuda::getAddress(to), cuda::getAddress(from), count,
               /*stream=*/nullptr);
    cuda::synchronize(/*stream=*/nullptr);
  };
  std::vector<char> fetched(count);
  transfer(fetched.data(), bytes + offset);
  visit(fetched.data());
  if (isWritten)
    transfer(bytes + offset, fetched.data());
}
