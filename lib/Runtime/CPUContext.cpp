//===- CPUContext.cpp - Run a model on the CPU ----------------------------===//

#include "CPUContext.h"

#include "Error.h"
#include "Limits.h"

#include <algorithm>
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

int32_t CPUContext::countSlices(uint32_t launch) const {
  // A slice that changes hands finds its operands in the wrong cache, and a
  // kernel may repeat some work in each. So only long launches are cut.
  constexpr double kLeastSeconds = 50e-6, kMostSlices = 16;
  constexpr Rates kTypicalCore{.integerProducts = 100e9,
                               .floatProducts = 25e9,
                               .weightBytes = 10e9,
                               .arenaBytes = 10e9};
  if (pool.size() == 1)
    return 1;
  auto [compute, memory] =
      kTypicalCore.getLimit(model.getVariant(), launch, sizes);
  return static_cast<int32_t>(std::clamp(
      (compute + memory) / pool.size() / kLeastSeconds, 1.0, kMostSlices));
}

template <typename Around>
void CPUContext::runLaunches(Around around) const {
  ThreadPool::Turn turn(pool);
  auto isSet = [&](uint32_t flag) {
    return arena.data()[layout.getOffset(flag)] != 0;
  };
  walkSchedule(model.getVariant(), isSet, [&](uint32_t index) {
    int32_t slices = countSlices(index);
    // A task this small is not put on the heap.
    ThreadPool::Task task = [this, index, slices](int32_t slice) {
      model.getKernels()[index](arguments.data() + firstArguments[index],
                                sizes.getValues().data(), slice,
                                int64_t{slices} * pool.size());
    };
    around(index, [&] { turn.run(task, slices); });
  });
  verifyChecks([this](uint32_t buffer, size_t bytes) {
    return std::span<const char>(arena.data() + layout.getOffset(buffer),
                                 bytes);
  });
}

void CPUContext::runChecked(Tensors tensors) {
  bindBuffers(tensors);
  runLaunches([](uint32_t, auto launch) { launch(); });
}

void CPUContext::profileChecked(Tensors tensors, std::span<double> seconds) {
  bindBuffers(tensors);
  runLaunches([&](uint32_t index, auto launch) {
    using Clock = std::chrono::steady_clock;
    Clock::time_point start = Clock::now();
    launch();
    seconds[index] +=
        std::chrono::duration<double>(Clock::now() - start).count();
  });
}

void CPUContext::findLimits(std::span<qt_limit> limits) {
  verifyRoom(limits.size(), "limits");
  if (!hasSizes)
    throw Error(QT_INVALID_ARGUMENT,
                "limits are those of the last run, so run the model first");
  Rates rates = Rates::measure(model, arena.size(), pool);
  for (uint32_t index = 0; index < limits.size(); ++index)
    limits[index] = rates.getLimit(model.getVariant(), index, sizes);
}

void CPUContext::enqueueChecked(Tensors tensors, void *stream) {
  throw Error(QT_INVALID_ARGUMENT,
              "the model runs on {}, so its tensors must be in host memory",
              model.getVariant().target()->str());
}
