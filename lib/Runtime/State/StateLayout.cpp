//===- StateLayout.cpp - Where a state lies in memory ---------------------===//

#include "StateLayout.h"

#include "../CUDA/Device.h"
#include "../Dtype.h"

#include <algorithm>
#include <cstring>
#include <numeric>

using namespace qtensor;
using namespace qtensor::runtime;

std::vector<StateLayout> runtime::layOutStates(const qtm::Program &root,
                                               const qtm::Variant &variant,
                                               std::string_view data) {
  std::vector<StateLayout> layouts;
  if (!root.states())
    return layouts;
  auto stride = variant.state_strides()->begin();
  size_t end = 0;
  for (const qtm::State *state : *root.states()) {
    StateLayout &own = layouts.emplace_back();
    own.name = state->name()->c_str();
    own.info.dtype = static_cast<qt_dtype>(state->element_type());
    own.elementBytes = getDtypeInfo(own.info.dtype).size;
    PerAxis bounds{};
    for (const qtm::StateAxis *axis : *state->axes()) {
      int32_t index = own.info.rank++;
      own.info.axes[index] = {axis->name() ? axis->name()->c_str() : nullptr,
                              axis->size(), axis->is_dynamic()};
      own.strides[index] = *stride++;
      bounds[index] = axis->size();
    }
    if (const qtm::Extent *initial = state->initial())
      own.initial = data.substr(initial->offset(), initial->size());
    own.offset = qtm::alignUp(end, cuda::kBufferAlignment);
    own.end = end = own.offset + own.getSpan(bounds);
  }
  return layouts;
}

PerAxis StateLayout::getLeastShape() const {
  PerAxis shape{};
  for (int32_t axis = 0; axis < info.rank; ++axis)
    shape[axis] = info.axes[axis].is_dynamic ? 0 : info.axes[axis].size;
  return shape;
}

std::optional<int32_t> StateLayout::findAxis(std::string_view axisName) const {
  for (int32_t axis = 0; axis < info.rank; ++axis)
    if (info.axes[axis].name && info.axes[axis].name == axisName)
      return axis;
  return std::nullopt;
}

size_t StateLayout::countElements(const PerAxis &shape) const {
  return std::accumulate(shape.begin(), shape.begin() + info.rank, size_t{1},
                         std::multiplies<>());
}

size_t StateLayout::getSpan(const PerAxis &shape) const {
  if (countElements(shape) == 0)
    return 0;
  int64_t last = 0;
  for (int32_t axis = 0; axis < info.rank; ++axis)
    last += (shape[axis] - 1) * strides[axis];
  return (last + 1) * elementBytes;
}

PerAxis StateLayout::getRowMajorStrides(const PerAxis &shape) const {
  PerAxis dense{};
  int64_t stride = 1;
  for (int32_t axis = info.rank; axis-- > 0; stride *= shape[axis])
    dense[axis] = stride;
  return dense;
}

/// Returns the axes of a tensor, the one with the least stride first.
static std::vector<int32_t> sortAxes(const PerAxis &strides, int32_t rank) {
  std::vector<int32_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](int32_t axis) { return strides[axis]; });
  return axes;
}

static void visitRuns(size_t to, size_t from, std::span<const Runs::Loop> loops,
                      const std::function<void(size_t, size_t)> &visit) {
  if (loops.empty())
    return visit(to, from);
  auto [count, toStep, fromStep] = loops.back();
  for (int64_t index = 0; index < count; ++index)
    visitRuns(to + index * toStep, from + index * fromStep,
              loops.first(loops.size() - 1), visit);
}

void Runs::forEach(const std::function<void(size_t, size_t)> &visit) const {
  if (bytes != 0)
    visitRuns(0, 0, loops, visit);
}

void Runs::copy(char *to, const char *from) const {
  forEach([&](size_t target, size_t source) {
    std::memcpy(to + target, from + source, bytes);
  });
}

Runs StateLayout::findRuns(const PerAxis &to, const PerAxis &from,
                           const PerAxis &shape) const {
  if (countElements(shape) == 0)
    return {};
  // An axis that goes on where the one inside it ends is merged with that.
  Runs runs{elementBytes, {}};
  for (int32_t axis : sortAxes(to, info.rank)) {
    Runs::Loop loop{shape[axis], to[axis] * elementBytes,
                    from[axis] * elementBytes};
    Runs::Loop *inner = runs.loops.empty() ? nullptr : &runs.loops.back();
    if (loop.count == 1 ||
        (loop.toStep == runs.bytes && loop.fromStep == runs.bytes))
      runs.bytes *= loop.count;
    else if (inner && loop.toStep == inner->count * inner->toStep &&
             loop.fromStep == inner->count * inner->fromStep)
      inner->count *= loop.count;
    else
      runs.loops.push_back(loop);
  }
  return runs;
}

void StateLayout::copy(Strided to, Strided from, const PerAxis &shape) const {
  findRuns(to.strides, from.strides, shape).copy(to.data, from.data);
}
