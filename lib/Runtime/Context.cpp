//===- Context.cpp - One caller's runs of a model -------------------------===//

#include "Context.h"

#include "Dtype.h"
#include "Error.h"

#include <algorithm>
#include <chrono>
#include <xmmintrin.h>

using namespace qtensor;
using namespace qtensor::runtime;

namespace {
/// Rounds to nearest, keeps denormals and masks traps, whatever was set before.
class DefaultFloatMode {
public:
  DefaultFloatMode() : saved(_mm_getcsr()) { _mm_setcsr(_MM_MASK_MASK); }
  DefaultFloatMode(const DefaultFloatMode &) = delete;
  DefaultFloatMode &operator=(const DefaultFloatMode &) = delete;
  ~DefaultFloatMode() { _mm_setcsr(saved); }

private:
  unsigned saved;
};
} // namespace

Context::Context(const Model &model, ThreadPool *pool)
    : model(model), pool(pool), sizes(model.getProgram()) {}

void Context::layOutArena() {
  uint64_t total = 0;
  extents.clear();
  for (const qtm::ArenaBuffer *buffer : *model.getVariant().arena()) {
    uint64_t start = 0;
    for (uint32_t below : *buffer->above())
      start = std::max(start, extents[below].second);
    uint64_t end = start + qtm::alignUp(sizes.evaluate(*buffer->bytes()));
    extents.emplace_back(start, end);
    total = std::max(total, end);
  }
  if (total + qtm::kArenaOverread > arena.size()) {
    // Freeing first keeps the two from being held at once.
    arena = Memory();
    arena = Memory(total + qtm::kArenaOverread);
  }
}

void Context::bindBuffers(std::span<const qt_tensor> inputs,
                          std::span<const qt_tensor> outputs) {
  const qtm::Variant &variant = model.getVariant();
  auto locate = [&](qtm::Space space, uint32_t index) -> void * {
    switch (space) {
    case qtm::Space::Input:
      return inputs[index].data;
    case qtm::Space::Output:
      return outputs[index].data;
    case qtm::Space::Constant:
      return const_cast<char *>(
          model.getData(*variant.constants()->Get(index)).data());
    case qtm::Space::Arena:
      return arena.data() + extents[index].first;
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

static void verifyHasData(const char *what,
                          std::span<const qt_tensor> tensors) {
  for (size_t index = 0; index < tensors.size(); ++index) {
    const qt_tensor &tensor = tensors[index];
    bool isEmpty = std::count(tensor.shape, tensor.shape + tensor.rank, 0) != 0;
    if (isEmpty)
      continue;
    if (!tensor.data)
      throw Error(QT_INVALID_ARGUMENT, "the data of {} {} is null", what,
                  index);
    DtypeInfo dtype = getDtypeInfo(tensor.dtype);
    if (reinterpret_cast<uintptr_t>(tensor.data) % dtype.size != 0)
      throw Error(QT_INVALID_ARGUMENT,
                  "the data of {} {} is misaligned: {} needs a multiple of {} "
                  "bytes",
                  what, index, dtype.name, dtype.size);
  }
}

void Context::prepare(std::span<const qt_tensor> inputs,
                      std::span<const qt_tensor> outputs) {
  sizes.bind(inputs);
  sizes.verifyOutputs(outputs);
  verifyHasData("input", inputs);
  verifyHasData("output", outputs);
  layOutArena();
  bindBuffers(inputs, outputs);
}

void Context::runOnAllThreads(const std::function<void(int32_t)> &task) const {
  if (pool)
    pool->run(task);
  else
    task(0);
}

void Context::synchronize() const {
  if (pool)
    pool->synchronize();
}

bool Context::isSet(uint32_t flag) const {
  // The barrier in front of the next launch keeps that from writing it early.
  synchronize();
  return *reinterpret_cast<const uint8_t *>(arena.data() + extents[flag].first);
}

template <typename OnLaunch>
void Context::walk(uint32_t begin, uint32_t end, bool isRound, int32_t thread,
                   OnLaunch &onLaunch) const {
  const auto &launches = *model.getVariant().launches();
  for (uint32_t index = begin; index < end;) {
    const qtm::Loop *loop = launches.Get(index)->loop();
    if (loop && !(isRound && index == begin)) {
      while (isSet(loop->flag()))
        walk(index, loop->end(), /*isRound=*/true, thread, onLaunch);
      index = loop->end();
      continue;
    }
    if (index != 0)
      synchronize();
    onLaunch(index);
    model.getKernels()[index](arguments.data() + firstArguments[index],
                              sizes.data(), thread, pool ? pool->size() : 1);
    ++index;
  }
}

template <typename OnLaunch>
void Context::walkSchedule(int32_t thread, OnLaunch onLaunch) const {
  DefaultFloatMode floatMode;
  walk(0, model.getVariant().launches()->size(), /*isRound=*/false, thread,
       onLaunch);
}

void Context::run(std::span<const qt_tensor> inputs,
                  std::span<const qt_tensor> outputs) {
  prepare(inputs, outputs);
  runOnAllThreads(
      [this](int32_t thread) { walkSchedule(thread, [](uint32_t) {}); });
}

void Context::profile(std::span<const qt_tensor> inputs,
                      std::span<const qt_tensor> outputs,
                      std::span<double> seconds) {
  size_t numLaunches = model.getKernels().size();
  if (seconds.size() != numLaunches)
    throw Error(QT_INVALID_ARGUMENT,
                "the model has {} launches, but got room for {} times",
                numLaunches, seconds.size());
  prepare(inputs, outputs);

  using Clock = std::chrono::steady_clock;
  std::ranges::fill(seconds, 0);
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
    walkSchedule(thread, [&](uint32_t index) {
      if (thread == 0)
        switchTo(&seconds[index]);
    });
  });
  switchTo(nullptr);
}
