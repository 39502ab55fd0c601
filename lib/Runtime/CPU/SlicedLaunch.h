//===- SlicedLaunch.h - A launch, cut up for threads ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_SLICEDLAUNCH_H
#define QTENSOR_LIB_RUNTIME_CPU_SLICEDLAUNCH_H

#include "../Model.h"
#include "Frame.h"

namespace qtensor::runtime {

/// One launch on one or more frames, as a task for a pool. Each slice does its
/// part of every frame, so the threads meet once however many there are.
class SlicedLaunch {
public:
  SlicedLaunch(const Model &model, uint32_t index,
               std::span<Frame *const> frames, int32_t threads);

  int32_t getSlicesPerShare() const { return slicesPerShare; }

  void operator()(int32_t slice) const;

private:
  Kernel kernel;
  std::span<Frame *const> frames;
  uint32_t index;
  int32_t slicesPerShare = 1;
  int32_t numSlices = 1;
  /// How far a slice's part moves on from each frame to the next.
  int32_t rotation = 0;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_SLICEDLAUNCH_H
