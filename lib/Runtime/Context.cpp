//===- Context.cpp - One caller's runs of a model -------------------------===//

#include "Context.h"

#include "Dtype.h"
#include "Error.h"

#include <algorithm>

using namespace qtensor;
using namespace qtensor::runtime;

static void verifyHasData(const char *what,
                          std::span<const qt_tensor> tensors) {
  for (size_t index = 0; index < tensors.size(); ++index) {
    const qt_tensor &tensor = tensors[index];
    if (countBytes(tensor) == 0)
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

void Context::bind(Tensors tensors, std::span<const StateShape> shapes) {
  interrupt.reset();
  hasSizes = false;
  sizes.bind(tensors.inputs, shapes);
  sizes.verifyOutputs(tensors.outputs);
  verifyHasData("input", tensors.inputs);
  verifyHasData("output", tensors.outputs);
  hasSizes = true;
}

void Context::setState(Instance *replacement) {
  if (replacement && &replacement->getPackage() != &model.getPackage())
    throw Error(QT_INVALID_ARGUMENT, "the state is of another model");
  state = replacement;
}

Instance &Context::getState() const {
  if (!state)
    throw Error(QT_INVALID_ARGUMENT,
                "the model keeps state, but the call has none");
  return *state;
}

void Context::inferOutputs(std::span<const qt_tensor> inputs,
                           std::span<qt_tensor> outputs) const {
  RunSizes own(model.getProgram(), model.getPackage().getStates());
  if (usesState()) {
    Instance::Claim claim(getState());
    own.bind(inputs, state->getShapes());
  } else {
    own.bind(inputs);
  }
  own.inferOutputs(outputs);
}

void Context::call(Tensors tensors, const std::function<void()> &body) {
  const ModelFile &file = model.getPackage().getFile();
  file.verifyIntact();
  std::optional<Instance::Claim> claim;
  if (usesState())
    claim.emplace(getState());
  bind(tensors, claim ? state->getShapes() : std::span<const StateShape>());
  if (claim)
    state->beginRun(model.getProgram(), sizes);
  body();
  file.verifyIntact();
  if (claim)
    state->endRun(model.getProgram(), sizes);
}

void Context::run(Tensors tensors) {
  call(tensors, [&] { runChecked(tensors); });
}

void Context::verifyRoom(size_t count, const char *what) const {
  size_t numLaunches = model.getVariant().launches()->size();
  if (count != numLaunches)
    throw Error(QT_INVALID_ARGUMENT,
                "the model has {} launches, but got room for {} {}",
                numLaunches, count, what);
}

void Context::findLimits(std::span<qt_limit> limits) {
  throw Error(QT_UNSUPPORTED, "only a CPU target has limits, and this is {}",
              model.getVariant().target()->str());
}

void Context::profile(Tensors tensors, std::span<double> seconds) {
  verifyRoom(seconds.size(), "times");
  std::ranges::fill(seconds, 0);
  call(tensors, [&] { profileChecked(tensors, seconds); });
}

void Context::profileShares(Tensors tensors, std::span<double> seconds,
                            int32_t threads) {
  throw Error(QT_UNSUPPORTED, "only a CPU target has shares, and this is {}",
              model.getVariant().target()->str());
}

void Context::enqueue(Tensors tensors, void *stream) {
  call(tensors, [&] { enqueueChecked(tensors, stream); });
}

void Context::beginOverwriting(const RunSizes &runSizes,
                               const FlagReader &read) {
  verifyChecks(runSizes, read, /*onlyEarly=*/true);
  state->beginOverwriting();
}

void Context::verifyChecks(const RunSizes &runSizes, const FlagReader &read,
                           bool onlyEarly) const {
  const qtm::Variant &variant = model.getVariant();
  if (!variant.checks())
    return;
  for (const qtm::Check *check : *variant.checks()) {
    if (onlyEarly && !check->is_early())
      continue;
    size_t bytes =
        runSizes.evaluate(*variant.arena()->Get(check->flags())->bytes());
    if (std::ranges::any_of(read(check->flags(), bytes), std::identity()))
      throw Error(QT_INVALID_ARGUMENT, "{}", check->message()->string_view());
  }
}
