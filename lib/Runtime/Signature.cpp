//===- Signature.cpp - Match tensors against a signature ------------------===//

#include "Signature.h"

#include "Dtype.h"
#include "Error.h"

#include <algorithm>
#include <numeric>
#include <utility>

using namespace qtensor;
using namespace qtensor::runtime;

constexpr int64_t kUnbound = -1;

qt_tensor_info runtime::getTensorInfo(const qtm::Program &program,
                                      const qtm::Tensor &tensor) {
  qt_tensor_info info{};
  info.dtype = getDtype(tensor);
  for (const qtm::Axis *axis : *tensor.axes()) {
    qt_axis_info &own = info.axes[info.rank++];
    own.name = axis->name() ? axis->name()->c_str() : nullptr;
    own.size = axis->size()->factor();
    for (uint32_t symbol : *axis->size()->symbols()) {
      own.size *= program.symbols()->Get(symbol)->bound();
      own.is_dynamic = 1;
    }
  }
  return info;
}

size_t runtime::countBytes(const qt_tensor &tensor) {
  return std::accumulate(tensor.shape, tensor.shape + tensor.rank,
                         getDtypeInfo(tensor.dtype).size, std::multiplies<>());
}

std::string runtime::describe(qt_dtype dtype) {
  const char *name = getDtypeInfo(dtype).name;
  return name ? name : std::format("unknown dtype {}", static_cast<int>(dtype));
}

std::string runtime::describe(const qt_tensor &tensor) {
  std::string text;
  for (int32_t axis = 0; axis < std::min(tensor.rank, QT_MAX_RANK); ++axis)
    text += std::format("{}{}", axis ? ", " : "", tensor.shape[axis]);
  return "[" + text + "]";
}

std::string runtime::describe(const qt_tensor_info &info) {
  std::string text;
  for (const qt_axis_info &axis : std::span(info.axes, info.rank))
    text += std::format("{}{}{}{}{}", text.empty() ? "" : ", ",
                        axis.name ? axis.name : "", axis.name ? ": " : "",
                        axis.is_dynamic ? "up to " : "", axis.size);
  return "[" + text + "]";
}

static void verifyCount(const char *what, size_t expected, size_t actual) {
  if (expected != actual)
    throw Error(QT_INVALID_ARGUMENT, "the model has {} {}, but got {}",
                expected, what, actual);
}

static void verifyDtype(const char *what, size_t index, qt_dtype expected,
                        qt_dtype actual) {
  if (expected != actual)
    throw Error(QT_INVALID_ARGUMENT, "{} {} must be {}, but is {}", what, index,
                describe(expected), describe(actual));
}

void RunSizes::bind(std::span<const qt_tensor> inputs,
                    std::span<const StateShape> shapes) {
  verifyCount("inputs", program.inputs()->size(), inputs.size());
  std::ranges::fill(values, kUnbound);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const qt_tensor &input = inputs[index];
    const qtm::Tensor &declared = *program.inputs()->Get(index);
    qt_tensor_info info = getTensorInfo(program, declared);
    verifyDtype("input", index, info.dtype, input.dtype);

    auto refuse = [&](const std::string &reason) {
      return Error(QT_INVALID_ARGUMENT,
                   "input {} has shape {}, but the model was compiled for {}{}",
                   index, describe(input), describe(info), reason);
    };
    auto fits = [](const qt_axis_info &axis, int64_t size) {
      return axis.is_dynamic ? size >= 0 : size == axis.size;
    };
    if (input.rank != info.rank ||
        !std::equal(info.axes, info.axes + info.rank, input.shape, fits))
      throw refuse("");
    for (int32_t axis = 0; axis < info.rank; ++axis) {
      for (uint32_t symbol : *declared.axes()->Get(axis)->size()->symbols()) {
        const qtm::Symbol &own = *program.symbols()->Get(symbol);
        int64_t size = input.shape[axis];
        bool isLarge = size > own.bound();
        if (isLarge || size < own.least())
          throw refuse(std::format(
              "; axis '{}' has size {}, but {} {}", own.name()->str(), size,
              isLarge ? "its bound is" : "the model needs at least",
              isLarge ? own.bound() : own.least()));
        bindSymbol(symbol, size, index);
      }
    }
  }
  if (program.state_uses())
    bindStates(shapes);
  deriveSymbols();
  if (program.state_uses())
    verifyStatesHaveRoom();
}

void RunSizes::bindStates(std::span<const StateShape> shapes) {
  for (const qtm::StateUse *use : *program.state_uses()) {
    if (!use->current() || shapes.empty() || !shapes[use->state()])
      continue;
    for (uint32_t axis = 0; axis < use->current()->size(); ++axis) {
      for (uint32_t symbol : *use->current()->Get(axis)->symbols()) {
        int64_t size = (*shapes[use->state()])[axis];
        int64_t earlier = std::exchange(values[symbol], size);
        if (earlier != kUnbound && earlier != size)
          throw Error(QT_INVALID_ARGUMENT,
                      "axis '{}' has size {} in this call, but size {} in "
                      "state '{}'; reset the state to change it",
                      program.symbols()->Get(symbol)->name()->str(), earlier,
                      size, states[use->state()].name);
      }
    }
  }
  for (uint32_t symbol = 0, end = countGiven(); symbol < end; ++symbol) {
    const qtm::Symbol &own = *program.symbols()->Get(symbol);
    values[symbol] = std::max<int64_t>(values[symbol], 0);
    if (values[symbol] < own.least())
      throw Error(QT_INVALID_ARGUMENT,
                  "axis '{}' of the state has size {}, but the model needs at "
                  "least {}",
                  own.name()->str(), values[symbol], own.least());
  }
}

void RunSizes::verifyStatesHaveRoom() const {
  for (const qtm::StateUse *use : *program.state_uses()) {
    const StateLayout &state = states[use->state()];
    for (uint32_t axis = 0; use->next() && axis < use->next()->size(); ++axis) {
      const qt_axis_info &own = state.info.axes[axis];
      if (int64_t size = evaluate(*use->next()->Get(axis)); size > own.size)
        throw Error(QT_INVALID_ARGUMENT,
                    "axis '{}' of state '{}' would have size {}, but its bound "
                    "is {}",
                    own.name, state.name, size, own.size);
    }
  }
}

void RunSizes::roundUp(const RunSizes &exact) {
  constexpr int64_t kMostExact = 8, kStep = 64;
  values = exact.values;
  if (!program.state_uses())
    return;
  for (uint32_t symbol = 0, end = countGiven(); symbol < end; ++symbol)
    if (values[symbol] > kMostExact)
      values[symbol] = std::min((values[symbol] + kStep - 1) / kStep * kStep,
                                program.symbols()->Get(symbol)->bound());
  deriveSymbols();
}

void RunSizes::bindSymbol(uint32_t symbol, int64_t size, size_t input) {
  int64_t earlier = std::exchange(values[symbol], size);
  if (earlier != kUnbound && earlier != size)
    throw Error(QT_INVALID_ARGUMENT,
                "axis '{}' has size {} in input {}, but size {} before it",
                program.symbols()->Get(symbol)->name()->str(), size, input,
                earlier);
}

void RunSizes::deriveSymbols() {
  for (size_t index = 0; index < values.size(); ++index) {
    const qtm::Symbol &symbol = *program.symbols()->Get(index);
    if (!symbol.terms())
      continue;
    int64_t sum = 0;
    for (const qtm::Size *term : *symbol.terms())
      sum += evaluate(*term);
    values[index] = sum / symbol.divisor();
    if (sum < 0 || values[index] > symbol.bound())
      throw Error(QT_BAD_MODEL,
                  "the model is damaged: the size {} is out of range",
                  symbol.name()->str());
  }
}

size_t RunSizes::countGiven() const {
  return std::count_if(
      program.symbols()->begin(), program.symbols()->end(),
      [](const qtm::Symbol *symbol) { return !symbol->terms(); });
}

int64_t RunSizes::evaluate(const qtm::Size &size) const {
  int64_t product = size.factor();
  for (uint32_t symbol : *size.symbols())
    product *= values[symbol];
  return product;
}

PerAxis RunSizes::evaluate(
    const flatbuffers::Vector<flatbuffers::Offset<qtm::Size>> &sizes) const {
  PerAxis shape{};
  for (uint32_t axis = 0; axis < sizes.size(); ++axis)
    shape[axis] = evaluate(*sizes.Get(axis));
  return shape;
}

qt_tensor RunSizes::inferOutput(size_t index) const {
  const qtm::Tensor &declared = *program.outputs()->Get(index);
  qt_tensor output{};
  output.dtype = getDtype(declared);
  for (const qtm::Axis *axis : *declared.axes())
    output.shape[output.rank++] = evaluate(*axis->size());
  return output;
}

void RunSizes::inferOutputs(std::span<qt_tensor> outputs) const {
  verifyCount("outputs", program.outputs()->size(), outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    qt_tensor output = inferOutput(index);
    output.data = outputs[index].data;
    outputs[index] = output;
  }
}

void RunSizes::verifyOutputs(std::span<const qt_tensor> outputs) const {
  verifyCount("outputs", program.outputs()->size(), outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    const qt_tensor &given = outputs[index];
    qt_tensor expected = inferOutput(index);
    verifyDtype("output", index, expected.dtype, given.dtype);
    if (given.rank != expected.rank ||
        !std::equal(given.shape, given.shape + given.rank, expected.shape))
      throw Error(QT_INVALID_ARGUMENT,
                  "output {} must be {} of shape {}, but has shape {}", index,
                  describe(expected.dtype), describe(expected),
                  describe(given));
  }
}
