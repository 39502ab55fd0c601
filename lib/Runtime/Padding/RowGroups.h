//===- RowGroups.h - Group padded rows by their length ----------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_PADDING_ROWGROUPS_H
#define QTENSOR_LIB_RUNTIME_PADDING_ROWGROUPS_H

#include "qtensor-c/Runtime.h"

#include <span>
#include <vector>

namespace qtensor::runtime {

struct Row {
  /// Its place in the batch.
  int64_t index;
  /// The positions up to the last one whose mask is not zero.
  int64_t length;
  /// The positions to run. They are all of them unless the mask is ones and
  /// then zeros, since a masked position that attends to nothing else attends
  /// to the whole row.
  int64_t neededLength;
};

struct BatchShape {
  int64_t rows, length;
};

/// Rows that run as one dense batch. That may have room for more of them.
struct RowGroup {
  std::span<const Row> rows;
  BatchShape shape;
};

/// Returns the rows of a mask of `shape`.
std::vector<Row> readRows(const qt_tensor &mask, BatchShape shape);

/// Sorts `rows`, and cuts those that are not empty into the groups that take
/// the least time. No group is smaller than `least`.
std::vector<RowGroup> groupRows(std::span<Row> rows, BatchShape least);

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_PADDING_ROWGROUPS_H
