//===- StateMemory.cpp - An instance's bytes ------------------------------===//

#include "StateMemory.h"

#include "../Error.h"

#include <cstring>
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

void StateMemory::copy(size_t offset, const char *from, Runs runs) {
  char *to = bytes + offset;
  if (!device)
    return runs.copy(to, from);

  // The driver takes one loop, if its steps are within its limit on a pitch.
  Runs::Loop rows{1, runs.bytes, runs.bytes};
  if (!runs.loops.empty() &&
      std::max(runs.loops[0].toStep, runs.loops[0].fromStep) <= INT32_MAX) {
    rows = runs.loops[0];
    runs.loops.erase(runs.loops.begin());
  }
  cuda::DeviceScope scope(*device);
  runs.forEach([&](size_t target, size_t source) {
    cuda::copyRows({cuda::getAddress(to + target), rows.toStep},
                   {cuda::getAddress(from + source), rows.fromStep}, runs.bytes,
                   rows.count);
  });
}

void StateMemory::clear(const StateLayout &layout, const PerAxis &shape) {
  char *start = bytes + layout.offset;
  if (!device) {
    Runs runs = layout.findRuns(shape);
    return runs.forEach(
        [&](size_t run, size_t) { std::memset(start + run, 0, runs.bytes); });
  }
  // The room between the runs holds nothing, so one call can do it all.
  cuda::DeviceScope scope(*device);
  if (size_t span = layout.getSpan(shape))
    cuda::check(cuda::getDriver().cuMemsetD8Async(cuda::getAddress(start), 0,
                                                  span, /*stream=*/nullptr),
                "clear the state");
}

void StateMemory::finish() const {
  if (!device)
    return;
  cuda::DeviceScope scope(*device);
  cuda::synchronize(/*stream=*/nullptr);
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
