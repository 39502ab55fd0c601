//===- Schedule.h - A variant's arena and launches --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_SCHEDULE_H
#define QTENSOR_LIB_RUNTIME_SCHEDULE_H

#include "Signature.h"

namespace qtensor::runtime {

/// Where the arena's buffers lie for the sizes of one run.
class ArenaLayout {
public:
  /// Starts each buffer at a multiple of `alignment`.
  void compute(const qtm::Variant &variant, const RunSizes &sizes,
               uint64_t alignment);

  uint64_t getOffset(uint32_t buffer) const { return extents[buffer].first; }
  /// Returns the bytes of the arena, with those that kernels may read past it.
  uint64_t size() const { return end + qtm::kArenaOverread; }

private:
  /// Where each buffer starts, and ends.
  std::vector<std::pair<uint64_t, uint64_t>> extents;
  uint64_t end = 0;
};

namespace detail {
template <typename IsSet, typename Launch>
void walk(const qtm::Variant &variant, uint32_t begin, uint32_t end,
          bool isRound, IsSet &isSet, Launch &launch) {
  for (uint32_t index = begin; index < end;) {
    const qtm::Loop *loop = variant.launches()->Get(index)->loop();
    if (loop && !(isRound && index == begin)) {
      for (bool isFirst = true; isSet(loop->flag(), isFirst); isFirst = false)
        walk(variant, index, loop->end(), /*isRound=*/true, isSet, launch);
      index = loop->end();
    } else {
      launch(index++);
    }
  }
}
} // namespace detail

/// Calls `launch(index)` for each launch in turn, and repeats a loop while
/// `isSet(flag, isFirstRound)` holds for the arena buffer that has its flag.
template <typename IsSet, typename Launch>
void walkSchedule(const qtm::Variant &variant, IsSet isSet, Launch launch) {
  detail::walk(variant, 0, variant.launches()->size(), /*isRound=*/false, isSet,
               launch);
}

/// Likewise, but calls `launch(begin, end)` for each stretch of launches
/// between which the host has nothing to do. It also calls `beforeOverwrite()`
/// in front of the first launch that overwrites a state.
template <typename IsSet, typename BeforeOverwrite, typename Launch>
void walkStretches(const qtm::Variant &variant, IsSet isSet,
                   BeforeOverwrite beforeOverwrite, Launch launch) {
  uint32_t begin = 0, end = 0;
  auto flush = [&] {
    if (begin != end)
      launch(begin, end);
    begin = end;
  };
  walkSchedule(
      variant,
      [&](uint32_t flag, bool) {
        flush();
        return isSet(flag);
      },
      [&](uint32_t index) {
        if (index == variant.first_overwrite()) {
          flush();
          beforeOverwrite();
        }
        begin = begin == end ? index : begin;
        end = index + 1;
      });
  flush();
}

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_SCHEDULE_H
