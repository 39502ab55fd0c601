//===- CPUContext.cpp - Run a model on the CPU ----------------------------===//

#include "CPUContext.h"

#include "Error.h"
#include "Host.h"
#include "Limits.h"

#include <chrono>

using namespace qtensor;
using namespace qtensor::runtime;

void CPUContext::bindBuffers(Tensors tensors) {
  const qtm::Variant &variant = model.getVariant();
  layout.compute(variant, sizes, qtm::kAlignment);
  if (layout.size() > arena.size()) {
    // Freeing first keeps the two from being held at once.
    arena = Memory();
    arena = Memory(layout.size());
  }

  auto locate = [&](qtm::Space space, uint32_t index) -> void * {
    switch (space) {
    case qtm::Space::Input:
      return tensors.inputs[index].data;
    case qtm::Space::Output:
      return tensors.outputs[index].data;
    case qtm::Space::Constant:
      return const_cast<char *>(
          model.getData(*variant.constants()->Get(index)).data());
    case qtm::Space::Arena:
      return arena.data() + layout.getOffset(index);
    }
    __builtin_unreachable();
  };
  arguments.clear();
  firstArguments.clear();
  for (const qtm::Launch *launch : *variant.launches()) {
    firstArguments.push_back(arguments.size());
    for (const qtm::Buffer *buffer : *launch->buffers())
      arguments.push_back(locate(buffer->space(), buffer->index()));
  }
}

void CPUContext::runOnAllThreads(
    const std::function<void(int32_t)> &task) const {
  if (pool)
    pool->run(task);
  else
    task(0);
}

void CPUContext::synchronize() const {
  if (pool)
    pool->synchronize();
}

template <typename OnLaunch>
void CPUContext::runShare(int32_t thread, OnLaunch onLaunch) const {
  DefaultFloatMode floatMode;
  auto isSet = [&](uint32_t flag) {
    // The barrier in front of the next launch keeps that from writing it early.
    synchronize();
    return arena.data()[layout.getOffset(flag)] != 0;
  };
  walkSchedule(model.getVariant(), isSet, [&](uint32_t index) {
    if (index != 0)
      synchronize();
    onLaunch(index);
    model.getKernels()[index](arguments.data() + firstArguments[index],
                              sizes.getValues().data(), thread,
                              pool ? pool->size() : 1);
  });
}

void CPUContext::finishRun() const {
  verifyChecks([this](uint32_t buffer, size_t bytes) {
    return std::span<const char>(arena.data() + layout.getOffset(buffer),
                                 bytes);
  });
}

void CPUContext::runChecked(Tensors tensors) {
  bindBuffers(tensors);
  runOnAllThreads(
      [this](int32_t thread) { runShare(thread, [](uint32_t) {}); });
  finishRun();
}

void CPUContext::profileChecked(Tensors tensors, std::span<double> seconds) {
  bindBuffers(tensors);

  using Clock = std::chrono::steady_clock;
  Clock::time_point start;
  double *running = nullptr;
  auto switchTo = [&](double *next) {
    Clock::time_point now = Clock::now();
    if (running)
      *running += std::chrono::duration<double>(now - start).count();
    running = next;
    start = now;
  };
  runOnAllThreads([&](int32_t thread) {
    // The time that the threads take to wake is not the first launch's.
    synchronize();
    runShare(thread, [&](uint32_t index) {
      if (thread == 0)
        switchTo(&seconds[index]);
    });
  });
  switchTo(nullptr);
  finishRun();
}

void CPUContext::findLimits(std::span<qt_limit> limits) {
  verifyRoom(limits.size(), "limits");
  if (!hasSizes)
    throw Error(QT_INVALID_ARGUMENT,
                "limits are those of the last run, so run the model first");
  ThreadPool alone(1);
  Rates rates = Rates::measure(model, arena.size(), pool ? *pool : alone);
  for (uint32_t index = 0; index < limits.size(); ++index)
    limits[index] = rates.getLimit(model.getVariant(), index, sizes);
}

void CPUContext::enqueueChecked(Tensors tensors, void *stream) {
  throw Error(QT_INVALID_ARGUMENT,
              "the model runs on {}, so its tensors must be in host memory",
              model.getVariant().target()->str());
}
