//===- CPUContext.cpp - Run a model on the CPU ----------------------------===//

#include "CPUContext.h"

#include "../Error.h"
#include "Rates.h"

#include <algorithm>
#include <chrono>
#include <optional>

using namespace qtensor;
using namespace qtensor::runtime;

void CPUContext::placeBuffers(Tensors tensors) {
  const qtm::Variant &variant = model.getVariant();
  layout.compute(variant, sizes, qtm::kAlignment);
  if (layout.size() > arena.size()) {
    // Freeing first keeps the two from being held at once.
    arena = Memory();
    arena = Memory(layout.size());
  }

  for (std::vector<char *> &space : addresses)
    space.clear();
  for (const qt_tensor &input : tensors.inputs)
    getAddresses(qtm::Space::Input).push_back(static_cast<char *>(input.data));
  for (const qt_tensor &output : tensors.outputs)
    getAddresses(qtm::Space::Output)
        .push_back(static_cast<char *>(output.data));
  for (const qtm::Extent *constant : *variant.constants())
    getAddresses(qtm::Space::Constant)
        .push_back(const_cast<char *>(model.getData(*constant).data()));
  for (uint32_t index = 0; index < variant.arena()->size(); ++index)
    getAddresses(qtm::Space::Arena)
        .push_back(arena.data() + layout.getOffset(index));
}

int32_t CPUContext::countSlices(uint32_t launch, int32_t threads) const {
  // A slice that changes hands finds its operands in the wrong cache, and a
  // kernel may repeat some work in each. So only long launches are cut.
  constexpr double kLeastSeconds = 50e-6, kMostSlices = 16;
  constexpr Rates kTypicalCore{.integerProducts = 100e9,
                               .floatProducts = 25e9,
                               .weightBytes = 10e9,
                               .arenaBytes = 10e9};
  if (threads == 1)
    return 1;
  auto [compute, memory] =
      kTypicalCore.getLimit(model.getVariant(), launch, sizes);
  return static_cast<int32_t>(std::clamp(
      (compute + memory) / threads / kLeastSeconds, 1.0, kMostSlices));
}

void CPUContext::runLaunches(std::span<double> seconds) {
  const qtm::Variant &variant = model.getVariant();
  arguments.clear();
  firstArguments.clear();
  for (const qtm::Launch *launch : *variant.launches()) {
    firstArguments.push_back(arguments.size());
    for (const qtm::Buffer *buffer : *launch->buffers())
      arguments.push_back(getAddresses(buffer->space())[buffer->index()]);
  }

  ThreadPool &pool = getPool();
  std::optional<ThreadPool::Turn> turn(std::in_place, pool, interrupt);
  const std::vector<char *> &inArena = getAddresses(qtm::Space::Arena);
  auto isSet = [&](uint32_t flag) {
    if (interrupt.isDue()) {
      // The callback may itself run a model on this pool.
      turn.reset();
      interrupt.ask();
      turn.emplace(pool, interrupt);
    }
    return *inArena[flag] != 0;
  };
  walkSchedule(variant, isSet, [&](uint32_t index) {
    int32_t slices = countSlices(index, pool.size());
    // A task this small is not put on the heap.
    ThreadPool::Task task = [this, index,
                             total = slices * pool.size()](int32_t slice) {
      model.getKernels()[index](arguments.data() + firstArguments[index],
                                sizes.getValues().data(), slice, total);
    };
    if (seconds.empty())
      return turn->run(task, slices);
    using Clock = std::chrono::steady_clock;
    Clock::time_point start = Clock::now();
    turn->run(task, slices);
    seconds[index] +=
        std::chrono::duration<double>(Clock::now() - start).count();
  });
  verifyChecks([&](uint32_t buffer, size_t bytes) {
    return std::span<const char>(inArena[buffer], bytes);
  });
}

void CPUContext::runChecked(Tensors tensors) {
  placeBuffers(tensors);
  runLaunches();
}

void CPUContext::profileChecked(Tensors tensors, std::span<double> seconds) {
  placeBuffers(tensors);
  runLaunches(seconds);
}

void CPUContext::findLimits(std::span<qt_limit> limits) {
  verifyRoom(limits.size(), "limits");
  if (!hasSizes)
    throw Error(QT_INVALID_ARGUMENT,
                "limits are those of the last run, so run the model first");
  Rates rates = Rates::measure(model, arena.size(), getPool());
  for (uint32_t index = 0; index < limits.size(); ++index)
    limits[index] = rates.getLimit(model.getVariant(), index, sizes);
}

void CPUContext::enqueueChecked(Tensors tensors, void *stream) {
  throw Error(QT_INVALID_ARGUMENT,
              "the model runs on {}, so its tensors must be in host memory",
              model.getVariant().target()->str());
}
