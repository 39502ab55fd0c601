//===- Instance.cpp - What a model keeps between calls --------------------===//

#include "Instance.h"

#include "../Error.h"

#include <algorithm>
#include <set>

using namespace qtensor;
using namespace qtensor::runtime;

static std::optional<cuda::Device> getDevice(const Package &package) {
  const cuda::Binary *binary = package.getCUDABinary();
  return binary ? std::optional(binary->getDevice()) : std::nullopt;
}

Instance::Instance(const Package &package)
    : package(package), layouts(package.getStates()),
      memory((layouts.empty() ? 0 : layouts.back().end) + qtm::kArenaOverread,
             getDevice(package)),
      shapes(layouts.size()) {
  reset();
}

Instance::Claim::Claim(const Instance &instance) : instance(instance) {
  if (instance.isClaimed.test_and_set())
    throw Error(QT_INVALID_ARGUMENT,
                "the state is in use by another call; give each thread an "
                "instance of its own");
}

std::span<const StateShape> Instance::getShapes() const {
  if (isSpoiled)
    throw Error(QT_INVALID_ARGUMENT,
                "a call failed after it had begun to overwrite the state, "
                "which must be reset");
  return shapes;
}

//===----------------------------------------------------------------------===//
// Whole tensors
//===----------------------------------------------------------------------===//

void Instance::access(size_t state, const PerAxis &shape, bool isWritten,
                      const std::function<void(Strided)> &visit) const {
  const StateLayout &layout = layouts[state];
  memory.onHost(layout.offset, layout.getSpan(shape), isWritten,
                [&](char *data) { visit({data, layout.strides}); });
}

void Instance::writeDense(size_t state, const void *data,
                          const PerAxis &shape) {
  Strided dense{static_cast<char *>(const_cast<void *>(data)),
                layouts[state].getRowMajorStrides(shape)};
  access(state, shape, /*isWritten=*/true,
         [&](Strided own) { layouts[state].copy(own, dense, shape); });
}

void Instance::reset() {
  isSpoiled = true;
  package.getFile().verifyIntact();
  for (size_t state = 0; state < layouts.size(); ++state) {
    const StateLayout &layout = layouts[state];
    PerAxis shape = layout.getLeastShape();
    shapes[state].reset();
    if (layout.countElements(shape) == 0)
      continue;
    shapes[state] = shape;
    if (layout.initial.empty())
      memory.clear(layout, shape);
    else
      writeDense(state, layout.initial.data(), shape);
  }
  memory.finish();
  isSpoiled = false;
}

void Instance::copyFrom(const Instance &other) {
  if (&other.package != &package)
    throw Error(QT_INVALID_ARGUMENT, "the states are of different models");
  std::ranges::copy(other.getShapes(), shapes.begin());
  isSpoiled = true;
  for (size_t state = 0; state < layouts.size(); ++state)
    if (const StateShape &shape = shapes[state])
      memory.copy(layouts[state].offset, other.getAddress(state),
                  layouts[state].findRuns(*shape));
  memory.finish();
  isSpoiled = false;
}

qt_tensor Instance::describe(size_t state) const {
  if (state >= layouts.size())
    throw Error(QT_INVALID_ARGUMENT, "the model has no state {}", state);
  const StateLayout &layout = layouts[state];
  qt_tensor tensor{nullptr, layout.info.dtype, layout.info.rank, {}};
  std::ranges::copy(getShapes()[state].value_or(layout.getLeastShape()),
                    tensor.shape);
  return tensor;
}

/// Returns the sizes of `tensor`, which must fit into the state.
static PerAxis verifyFits(const StateLayout &layout, const qt_tensor &tensor) {
  const qt_tensor_info &info = layout.info;
  auto fits = [](const qt_axis_info &axis, int64_t size) {
    return axis.is_dynamic ? 0 <= size && size <= axis.size : size == axis.size;
  };
  if (tensor.dtype != info.dtype || tensor.rank != info.rank ||
      !std::equal(info.axes, info.axes + info.rank, tensor.shape, fits))
    throw Error(
        QT_INVALID_ARGUMENT,
        "state '{}' is {} of shape {}, but the tensor is {} of shape {}",
        layout.name, describe(info.dtype), describe(info),
        describe(tensor.dtype), describe(tensor));
  if (!tensor.data && countBytes(tensor) != 0)
    throw Error(QT_INVALID_ARGUMENT, "the tensor's data is null");
  PerAxis shape{};
  std::copy_n(tensor.shape, tensor.rank, shape.begin());
  return shape;
}

void Instance::read(size_t state, const qt_tensor &tensor) const {
  qt_tensor own = describe(state);
  const StateLayout &layout = layouts[state];
  PerAxis shape = verifyFits(layout, tensor);
  if (!std::ranges::equal(shape, own.shape))
    throw Error(QT_INVALID_ARGUMENT,
                "state '{}' has shape {}, but the tensor has shape {}",
                layout.name, runtime::describe(own), runtime::describe(tensor));
  Strided dense{static_cast<char *>(tensor.data),
                layout.getRowMajorStrides(shape)};
  access(state, shape, /*isWritten=*/false,
         [&](Strided from) { layout.copy(dense, from, shape); });
}

void Instance::write(size_t state, const qt_tensor &tensor) {
  describe(state);
  PerAxis shape = verifyFits(layouts[state], tensor);
  writeDense(state, tensor.data, shape);
  shapes[state] = shape;
  // What `read` gives after a reset stands for no sizes.
  if (countBytes(tensor) == 0 && shape == layouts[state].getLeastShape())
    shapes[state].reset();
}

//===----------------------------------------------------------------------===//
// Along an axis
//===----------------------------------------------------------------------===//

auto Instance::findAxes(std::string_view axisName) const
    -> std::vector<StateAxis> {
  bool isKnown = false;
  std::vector<StateAxis> found;
  for (size_t state = 0; state < layouts.size(); ++state) {
    std::optional<int32_t> axis = layouts[state].findAxis(axisName);
    isKnown |= axis.has_value();
    if (axis && getShapes()[state])
      found.push_back({state, *axis});
  }
  if (!isKnown)
    throw Error(QT_INVALID_ARGUMENT, "no state has an axis called '{}'",
                axisName);
  return found;
}

int64_t Instance::getSize(std::string_view axisName) const {
  std::vector<StateAxis> axes = findAxes(axisName);
  return axes.empty() ? 0 : (*shapes[axes.front().state])[axes.front().axis];
}

void Instance::truncate(std::string_view axisName, int64_t size) {
  std::vector<StateAxis> axes = findAxes(axisName);
  int64_t least = getSize(axisName);
  for (auto [state, axis] : axes) {
    if (!layouts[state].info.axes[axis].is_dynamic)
      throw Error(QT_INVALID_ARGUMENT,
                  "axis '{}' is not dynamic, so it cannot be truncated",
                  axisName);
    least = std::min(least, (*shapes[state])[axis]);
  }
  if (size < 0 || size > least)
    throw Error(QT_INVALID_ARGUMENT,
                "axis '{}' has size {}, so it cannot be truncated to {}",
                axisName, least, size);
  for (auto [state, axis] : axes)
    (*shapes[state])[axis] = size;
}

/// Whether selecting `indices` overwrites the slice at `index`.
static bool isReplaced(std::span<const int64_t> indices, int64_t index) {
  return index < std::ssize(indices) && indices[index] != index;
}

void Instance::select(std::string_view axisName,
                      std::span<const int64_t> indices) {
  std::vector<StateAxis> axes = findAxes(axisName);
  for (auto [state, axis] : axes) {
    const qt_axis_info &info = layouts[state].info.axes[axis];
    if (info.is_dynamic ? std::ssize(indices) > info.size
                        : std::ssize(indices) != info.size)
      throw Error(QT_INVALID_ARGUMENT,
                  "axis '{}' needs {}{} indices, but got {}", axisName,
                  info.is_dynamic ? "at most " : "", info.size, indices.size());
    int64_t size = (*shapes[state])[axis];
    for (int64_t index : indices)
      if (index < 0 || index >= size)
        throw Error(QT_INVALID_ARGUMENT,
                    "index {} is out of range for axis '{}', of size {}", index,
                    axisName, size);
  }
  if (!spare &&
      std::ranges::any_of(indices, std::bind_front(isReplaced, indices))) {
    size_t most = 1;
    for (const StateLayout &layout : layouts)
      most = std::max(most, layout.end - layout.offset);
    spare.emplace(most, getDevice(package));
  }
  isSpoiled = true;
  for (StateAxis where : axes)
    selectIn(where, indices);
  memory.finish();
  isSpoiled = false;
}

/// Moves only the slices that change, as few do in a beam search.
void Instance::selectIn(StateAxis where, std::span<const int64_t> indices) {
  const StateLayout &layout = layouts[where.state];
  PerAxis &shape = *shapes[where.state];
  int64_t count = std::ssize(indices);
  PerAxis slice = shape;
  slice[where.axis] = 1;
  Runs runs = layout.findRuns(slice);
  size_t step = layout.strides[where.axis] * layout.elementBytes;
  const char *own = getAddress(where.state);
  for (int64_t source : std::set(indices.begin(), indices.end()))
    if (isReplaced(indices, source))
      spare->copy(source * step, own + source * step, runs);
  for (int64_t index = 0; index < count; ++index)
    if (int64_t source = indices[index]; source != index)
      memory.copy(layout.offset + index * step,
                  (isReplaced(indices, source) ? spare->data() : own) +
                      source * step,
                  runs);
  shape[where.axis] = count;
}

//===----------------------------------------------------------------------===//
// Runs
//===----------------------------------------------------------------------===//

void Instance::beginRun(const qtm::Program &entry, const RunSizes &sizes) {
  bool hasCleared = false;
  for (const qtm::StateUse *use : *entry.state_uses()) {
    if (!use->current() || shapes[use->state()])
      continue;
    memory.clear(layouts[use->state()], sizes.evaluate(*use->current()));
    hasCleared = true;
  }
  if (hasCleared)
    memory.finish();
}

void Instance::endRun(const qtm::Program &entry, const RunSizes &sizes) {
  for (const qtm::StateUse *use : *entry.state_uses())
    shapes[use->state()] =
        sizes.evaluate(use->next() ? *use->next() : *use->current());
  isSpoiled = false;
}
