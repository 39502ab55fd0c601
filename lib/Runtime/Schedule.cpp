//===- Schedule.cpp - A variant's arena and launches ----------------------===//

#include "Schedule.h"

#include <algorithm>

using namespace qtensor::runtime;

void ArenaLayout::compute(const qtm::Variant &variant, const RunSizes &sizes,
                          uint64_t alignment) {
  end = 0;
  extents.clear();
  for (const qtm::ArenaBuffer *buffer : *variant.arena()) {
    uint64_t start = 0;
    for (uint32_t below : *buffer->above())
      start = std::max(start, extents[below].second);
    uint64_t bytes = qtm::alignUp(sizes.evaluate(*buffer->bytes()), alignment);
    extents.emplace_back(start, start + bytes);
    end = std::max(end, start + bytes);
  }
}
