//===- Slicing.h - Cut a launch up for threads ------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_SLICING_H
#define QTENSOR_LIB_RUNTIME_CPU_SLICING_H

#include "Frame.h"
#include "KernelLibrary.h"
#include "Work.h"

namespace qtensor::runtime {

struct Slicing {
  int32_t slicesPerShare = 1;
  int32_t numSlices = 1;
  /// How far a slice's part moves on from each frame to the next.
  int32_t rotation = 0;

  /// Whether the caller runs the whole launch, and leaves the pool alone.
  bool isWhole() const { return numSlices == 1; }

  static Slicing choose(const qtm::Variant &variant, uint32_t launch,
                        std::span<Frame *const> frames, int32_t threads);
};

/// One launch on one or more frames, as a task for a pool. Each slice does its
/// part of every frame, so the threads meet once however many there are. All of
/// this reaches them in one cache line.
struct alignas(64) SlicedLaunch {
  Kernel kernel;
  std::span<Frame *const> frames;
  uint32_t index;
  Slicing slicing;

  void operator()(int32_t slice) const;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_SLICING_H
