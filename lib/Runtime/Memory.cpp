//===- Memory.cpp - Large, aligned blocks of memory -----------------------===//

#include "Memory.h"

#include "Error.h"
#include "qtensor/Runtime/Format.h"

#include <sys/mman.h>

using namespace qtensor::runtime;

constexpr size_t kHugePageSize = size_t{2} << 20;

Memory::Memory(size_t size) : length(size) {
  bool isLarge = size >= kHugePageSize / 2;
  size_t alignment = isLarge ? kHugePageSize : qtm::kAlignment;
  size_t rounded = (size / alignment + 1) * alignment;
  bytes.reset(static_cast<char *>(std::aligned_alloc(alignment, rounded)));
  if (!bytes)
    throw Error(QT_OUT_OF_RESOURCES, "cannot allocate {} bytes", size);
  // This is a hint, and a refusal only costs some TLB misses.
  if (isLarge)
    madvise(data(), rounded, MADV_HUGEPAGE);
}

void Memory::growTo(size_t size) {
  if (size <= length)
    return;
  // Freeing first keeps the two from being held at once.
  *this = Memory();
  *this = Memory(size);
}
