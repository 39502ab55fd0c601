//===- StateLayout.h - Where a state lies in memory -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_STATE_STATELAYOUT_H
#define QTENSOR_LIB_RUNTIME_STATE_STATELAYOUT_H

#include "qtensor-c/Runtime.h"
#include "qtensor/Runtime/Format.h"

#include <array>
#include <functional>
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

/// Some runs of adjacent bytes, at each end of a copy.
struct Runs {
  /// Its steps count bytes.
  struct Loop {
    int64_t count;
    size_t toStep, fromStep;
  };

  size_t bytes;
  /// The innermost first.
  std::vector<Loop> loops;

  /// Calls `visit` with the two offsets of each run.
  void forEach(const std::function<void(size_t to, size_t from)> &visit) const;
  /// Copies them in host memory.
  void copy(char *to, const char *from) const;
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
  /// Returns what it takes to copy a tensor of `shape`, with elements like the
  /// state's.
  Runs findRuns(const PerAxis &to, const PerAxis &from,
                const PerAxis &shape) const;
  /// Likewise, with the state's own strides at both ends.
  Runs findRuns(const PerAxis &shape) const {
    return findRuns(strides, strides, shape);
  }
  /// Copies such a tensor in host memory.
  void copy(Strided to, Strided from, const PerAxis &shape) const;
};

/// Puts the states of a checked file one after another.
std::vector<StateLayout> layOutStates(const qtm::Program &root,
                                      const qtm::Variant &variant,
                                      std::string_view data);

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_STATE_STATELAYOUT_H
