//===- Slicing.cpp - Cut a launch up for threads --------------------------===//

#include "Slicing.h"

#include "Rates.h"

#include <algorithm>
#include <cmath>

using namespace qtensor::runtime;

/// Returns how many slices of each share let a thread help a slower one. A
/// slice that changes hands finds its operands in the wrong cache, and a kernel
/// may repeat some work in each. So only long launches are cut.
static int32_t countSlicesToBalance(const Work &work, int32_t threads) {
  constexpr double kLeastSeconds = 50e-6, kMostSlices = 16;
  constexpr Rates kTypicalCore{.integerProducts = 100e9,
                               .floatProducts = 25e9,
                               .weightBytes = 10e9,
                               .arenaBytes = 10e9};
  if (threads == 1)
    return 1;
  auto [compute, memory] = kTypicalCore.getLimit(work);
  return static_cast<int32_t>(std::clamp(
      (compute + memory) / threads / kLeastSeconds, 1.0, kMostSlices));
}

/// The weights that stay in a core's own cache while the frames pass by.
constexpr double kCachedWeightBytes = 128 << 10;

static int32_t countSlicesToCache(const Work &work, int32_t threads) {
  constexpr double kMostSlices = 256;
  return static_cast<int32_t>(std::min(
      std::ceil(work.weightBytes / threads / kCachedWeightBytes), kMostSlices));
}

/// Whether one thread is done sooner than several could meet, and pass the
/// results between their caches.
static bool isTooSmallToShare(const Work &work) {
  constexpr double kMostBytes = 24 << 10, kMostProducts = 32 << 10;
  return work.tensorBytes != 0 &&
         work.tensorBytes + work.weightBytes <= kMostBytes &&
         work.integerProducts + work.floatProducts <= kMostProducts;
}

Slicing Slicing::choose(const qtm::Variant &variant, uint32_t launch,
                        std::span<Frame *const> frames, int32_t threads) {
  if (threads == 1 && frames.size() == 1)
    return {};
  Work work = countWork(variant, launch, frames);
  if (isTooSmallToShare(work))
    return {};
  int32_t slices = countSlicesToBalance(work, threads);
  // The same part of each frame has the same weights. Where those are few, it
  // matters more that small frames do not all fall to one thread.
  if (work.weightBytes <= kCachedWeightBytes)
    return {slices, slices * threads, /*rotation=*/slices};
  if (frames.size() > 1)
    slices = std::max(slices, countSlicesToCache(work, threads));
  return {slices, slices * threads};
}

void SlicedLaunch::operator()(int32_t slice) const {
  for (const Frame *frame : frames) {
    kernel(frame->getArguments(index), frame->getSizes().getValues().data(),
           slice, slicing.numSlices);
    slice = (slice + slicing.rotation) % slicing.numSlices;
  }
}
