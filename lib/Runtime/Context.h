//===- Context.h - One caller's runs of a model -----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CONTEXT_H
#define QTENSOR_LIB_RUNTIME_CONTEXT_H

#include "Model.h"
#include "Signature.h"
#include "ThreadPool.h"

namespace qtensor::runtime {

class Context {
public:
  /// `pool` may be null.
  Context(const Model &model, ThreadPool *pool);

  void run(std::span<const qt_tensor> inputs,
           std::span<const qt_tensor> outputs);

private:
  void layOutArena();
  void bindBuffers(std::span<const qt_tensor> inputs,
                   std::span<const qt_tensor> outputs);
  void walkSchedule(int32_t thread) const;

  const Model &model;
  ThreadPool *pool;
  RunSizes sizes;
  Memory arena;
  /// Where each of the arena's buffers starts, and ends.
  std::vector<std::pair<uint64_t, uint64_t>> extents;
  /// The buffers of all launches, one after another.
  std::vector<void *> arguments;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CONTEXT_H
