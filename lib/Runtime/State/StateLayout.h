//===- StateLayout.h - Where a state lies in memory -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_STATE_STATELAYOUT_H
#define QTENSOR_LIB_RUNTIME_STATE_STATELAYOUT_H

#include "qtensor-c/Runtime.h"
#include "qtensor/Runtime/Format.h"

#include <array>
#include <optional>
#include <span>
#include <vector>

namespace qtensor::runtime {

/// A number for each axis, such as its size or its stride.
using PerAxis = std::array<int64_t, QT_MAX_RANK>;

/// The current sizes of a state. A dynamic one has none after a reset.
using StateShape = std::optional<PerAxis>;

/// Elements in host memory, with strides that count elements.
struct Strided {
  char *data;
  PerAxis strides;
};

/// One of the tensors that an instance keeps.
struct StateLayout {
  const char *name;
  /// Where it starts and ends in an instance's memory.
  size_t offset, end;
  size_t elementBytes;
  qt_tensor_info info;
  PerAxis strides;
  /// Dense and row-major, or empty for zeros.
  std::string_view initial;

  /// Returns the sizes with each dynamic axis empty.
  PerAxis getLeastShape() const;
  std::optional<int32_t> findAxis(std::string_view axisName) const;

  size_t countElements(const PerAxis &shape) const;
  /// Returns the bytes from the first element of `shape` to the last.
  size_t getSpan(const PerAxis &shape) const;
  PerAxis getRowMajorStrides(const PerAxis &shape) const;
  /// Returns strides with no gaps, in the order of the state's own.
  PerAxis getPackedStrides(const PerAxis &shape) const;
  /// Copies a tensor of `shape`, with elements like the state's.
  void copy(Strided to, Strided from, const PerAxis &shape) const;
};

/// Puts the states of a checked file one after another.
std::vector<StateLayout> layOutStates(const qtm::Program &root,
                                      const qtm::Variant &variant,
                                      std::string_view data);

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_STATE_STATELAYOUT_H
