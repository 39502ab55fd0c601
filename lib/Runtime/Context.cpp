//===- Context.cpp - One caller's runs of a model -------------------------===//

#include "Context.h"

#include "Error.h"

#include <algorithm>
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
  for (const qtm::Launch *launch : *variant.launches())
    for (const qtm::Buffer *buffer : *launch->buffers())
      arguments.push_back(locate(buffer->space(), buffer->index()));
}

void Context::walkSchedule(int32_t thread) const {
  DefaultFloatMode floatMode;
  const auto &launches = *model.getVariant().launches();
  void *const *buffers = arguments.data();
  for (uint32_t index = 0; index < launches.size(); ++index) {
    if (pool && index != 0)
      pool->synchronize();
    model.getKernels()[index](buffers, sizes.data(), thread,
                              pool ? pool->size() : 1);
    buffers += launches.Get(index)->buffers()->size();
  }
}

static void verifyHasData(const char *what,
                          std::span<const qt_tensor> tensors) {
  for (const qt_tensor &tensor : tensors) {
    bool isEmpty = std::count(tensor.shape, tensor.shape + tensor.rank, 0) != 0;
    bool isAligned =
        reinterpret_cast<uintptr_t>(tensor.data) % alignof(float) == 0;
    if (!isEmpty && (!tensor.data || !isAligned))
      throw Error(QT_INVALID_ARGUMENT,
                  "the data of {} {} is null or misaligned", what,
                  &tensor - tensors.data());
  }
}

void Context::run(std::span<const qt_tensor> inputs,
                  std::span<const qt_tensor> outputs) {
  sizes.bind(inputs);
  sizes.verifyOutputs(outputs);
  verifyHasData("input", inputs);
  verifyHasData("output", outputs);
  layOutArena();
  bindBuffers(inputs, outputs);
  if (pool)
    pool->run([this](int32_t thread) { walkSchedule(thread); });
  else
    walkSchedule(0);
}
