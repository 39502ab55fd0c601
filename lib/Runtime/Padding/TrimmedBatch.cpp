//===- TrimmedBatch.cpp - A batch without its padding ---------------------===//

#include "TrimmedBatch.h"

#include "../Dtype.h"

#include <algorithm>

using namespace qtensor;
using namespace qtensor::runtime;

using qtm::Role;

namespace {
/// The first positions of one row of a tensor, as a strided view of bytes.
class RowView {
public:
  RowView(const qtm::Tensor &declared, const qt_tensor &tensor, int64_t row,
          int64_t length);

  /// `source` must have the same `length`, and differ only in its strides.
  void copyFrom(const RowView &source) const {
    copy(data, source.data, source, /*axis=*/0);
  }

private:
  void copy(char *to, const char *from, const RowView &source,
            int32_t axis) const;

  char *data;
  std::array<int64_t, QT_MAX_RANK> sizes{}, strides{};
  /// The axes from the last one with a role on are one run of adjacent bytes.
  int32_t numOuterAxes = 0;
  int64_t runBytes;
};
} // namespace

RowView::RowView(const qtm::Tensor &declared, const qt_tensor &tensor,
                 int64_t row, int64_t length)
    : data(static_cast<char *>(tensor.data)),
      runBytes(static_cast<int64_t>(getDtypeInfo(tensor.dtype).size)) {
  int64_t stride = runBytes;
  bool isInRun = true;
  for (int32_t axis = tensor.rank; axis-- > 0; stride *= tensor.shape[axis]) {
    Role role = declared.axes()->Get(axis)->role();
    strides[axis] = stride;
    sizes[axis] = role == Role::Positions ? length : tensor.shape[axis];
    if (role == Role::Rows) {
      sizes[axis] = 1;
      data += row * stride;
    }
    if (isInRun) {
      runBytes *= sizes[axis];
      numOuterAxes = axis;
      isInRun = role == Role::Other;
    }
  }
}

void RowView::copy(char *to, const char *from, const RowView &source,
                   int32_t axis) const {
  if (axis == numOuterAxes) {
    std::copy_n(from, runBytes, to);
    return;
  }
  for (int64_t index = 0; index < sizes[axis]; ++index)
    copy(to + index * strides[axis], from + index * source.strides[axis],
         source, axis + 1);
}

static bool hasRoles(const qtm::Tensor &tensor) {
  return findAxis(tensor, Role::Rows) || findAxis(tensor, Role::Positions);
}

/// Returns the size of the mask's axis that has `role`, or 1 if there is none.
static int64_t getSize(const qtm::Tensor &declared, const qt_tensor &mask,
                       Role role) {
  std::optional<uint32_t> axis = findAxis(declared, role);
  return axis ? mask.shape[*axis] : 1;
}

/// Likewise, for the least size that the program takes.
static int64_t getLeastSize(const qtm::Program &program,
                            const qtm::Tensor &mask, Role role) {
  std::optional<uint32_t> axis = findAxis(mask, role);
  if (!axis)
    return 1;
  const qtm::Size &size = *mask.axes()->Get(*axis)->size();
  if (size.symbols()->size() == 0)
    return size.factor();
  return program.symbols()->Get(size.symbols()->Get(0))->least();
}

bool TrimmedBatch::gather(std::span<const qt_tensor> inputs) {
  std::optional<uint32_t> maskIndex = program.padding_mask();
  if (!maskIndex)
    return false;
  const qtm::Tensor &declared = *program.inputs()->Get(*maskIndex);
  const qt_tensor &mask = inputs[*maskIndex];
  BatchShape shape{getSize(declared, mask, Role::Rows),
                   getSize(declared, mask, Role::Positions)};
  rows = readRows(mask, shape);
  if (std::ranges::count(rows, shape.length, &Row::length) == shape.rows)
    return false;

  parts.clear();
  BatchShape least{getLeastSize(program, declared, Role::Rows),
                   getLeastSize(program, declared, Role::Positions)};
  for (RowGroup group : groupRows(rows, least))
    addPart(group, inputs);
  allocateParts();
  for (const Part &part : parts)
    fillInputs(part, inputs);
  return true;
}

void TrimmedBatch::addPart(RowGroup group, std::span<const qt_tensor> inputs) {
  parts.push_back({group, RunSizes(program)});
  Part &part = parts.back();
  for (uint32_t index = 0; index < inputs.size(); ++index) {
    qt_tensor &input = part.inputs.emplace_back(inputs[index]);
    const auto &axes = *program.inputs()->Get(index)->axes();
    for (uint32_t axis = 0; axis < axes.size(); ++axis)
      if (Role role = axes[axis]->role(); role != Role::Other)
        input.shape[axis] =
            role == Role::Rows ? group.shape.rows : group.shape.length;
  }
  part.sizes.bind(part.inputs);
  for (uint32_t index = 0; index < program.outputs()->size(); ++index)
    part.outputs.push_back(part.sizes.inferOutput(index));
}

void TrimmedBatch::allocateParts() {
  // An input that is the same for all rows and positions stays where it is.
  std::vector<qt_tensor *> tensors;
  for (Part &part : parts) {
    for (uint32_t index = 0; index < part.inputs.size(); ++index)
      if (hasRoles(*program.inputs()->Get(index)))
        tensors.push_back(&part.inputs[index]);
    for (qt_tensor &output : part.outputs)
      tensors.push_back(&output);
  }
  size_t bytes = 0;
  for (const qt_tensor *tensor : tensors)
    bytes += qtm::alignUp(countBytes(*tensor));
  memory.claim(bytes);
  char *next = memory.data();
  for (qt_tensor *tensor : tensors) {
    tensor->data = next;
    next += qtm::alignUp(countBytes(*tensor));
  }
}

void TrimmedBatch::fillInputs(const Part &part,
                              std::span<const qt_tensor> inputs) const {
  auto [ownRows, shape] = part.group;
  for (uint32_t index = 0; index < inputs.size(); ++index) {
    const qtm::Tensor &declared = *program.inputs()->Get(index);
    if (!hasRoles(declared))
      continue;
    // Rows repeat where the program takes no batch as small as the group.
    int64_t numPlaces = findAxis(declared, Role::Rows) ? shape.rows : 1;
    for (int64_t place = 0; place < numPlaces; ++place) {
      const Row &row = ownRows[place % ownRows.size()];
      RowView(declared, part.inputs[index], place, shape.length)
          .copyFrom({declared, inputs[index], row.index, shape.length});
    }
  }
}

void TrimmedBatch::scatter(std::span<const qt_tensor> outputs) const {
  for (uint32_t index = 0; index < outputs.size(); ++index) {
    const qtm::Tensor &declared = *program.outputs()->Get(index);
    const qt_tensor &output = outputs[index];
    std::fill_n(static_cast<char *>(output.data), countBytes(output), 0);
    for (const Part &part : parts) {
      int64_t place = 0;
      for (const Row &row : part.group.rows)
        RowView(declared, output, row.index, row.length)
            .copyFrom({declared, part.outputs[index], place++, row.length});
    }
  }
}
