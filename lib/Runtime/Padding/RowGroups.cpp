//===- RowGroups.cpp - Group padded rows by their length ------------------===//

#include "RowGroups.h"

#include <algorithm>
#include <limits>

using namespace qtensor;
using namespace qtensor::runtime;

template <typename Element>
static std::vector<Row> readRowsOf(const void *mask, BatchShape shape) {
  std::vector<Row> rows;
  for (int64_t index = 0; index < shape.rows; ++index) {
    const Element *marks =
        static_cast<const Element *>(mask) + index * shape.length;
    int64_t length = shape.length;
    while (length > 0 && marks[length - 1] == 0)
      --length;
    bool startsWithOnes = std::count(marks, marks + length, 1) == length;
    rows.push_back({index, length, startsWithOnes ? length : shape.length});
  }
  return rows;
}

std::vector<Row> runtime::readRows(const qt_tensor &mask, BatchShape shape) {
  switch (mask.dtype) {
  case QT_FLOAT32:
    return readRowsOf<float>(mask.data, shape);
  case QT_INT64:
    return readRowsOf<int64_t>(mask.data, shape);
  case QT_INT32:
    return readRowsOf<int32_t>(mask.data, shape);
  case QT_INT16:
    return readRowsOf<int16_t>(mask.data, shape);
  case QT_UINT8:
  case QT_INT8:
  case QT_BOOL:
    break;
  }
  return readRowsOf<uint8_t>(mask.data, shape);
}

/// Returns the time of a group, in that of one position. Each group starts
/// every kernel anew, and ends it with a tile that is partly empty.
static int64_t estimateCost(BatchShape shape) {
  constexpr int64_t kCostOfGroup = 4;
  return shape.rows * shape.length + kCostOfGroup;
}

std::vector<RowGroup> runtime::groupRows(std::span<Row> rows,
                                         BatchShape least) {
  std::ranges::stable_sort(rows, {}, &Row::neededLength);
  auto empty = std::ranges::equal_range(rows, 0, {}, &Row::neededLength);
  rows = rows.subspan(empty.size());

  // The best way to group the rows before a cut, which is between two lengths.
  struct Cut {
    int64_t numRows, cost;
    size_t previous = 0;
    RowGroup lastGroup = {};
  };
  std::vector<Cut> cuts{{0, 0}};
  for (int64_t end = 1; end <= std::ssize(rows); ++end) {
    int64_t length = rows[end - 1].neededLength;
    if (end < std::ssize(rows) && rows[end].neededLength == length)
      continue;
    Cut best{end, std::numeric_limits<int64_t>::max()};
    for (size_t previous = 0; previous < cuts.size(); ++previous) {
      int64_t begin = cuts[previous].numRows;
      BatchShape shape{std::max(end - begin, least.rows),
                       std::max(length, least.length)};
      if (int64_t cost = cuts[previous].cost + estimateCost(shape);
          cost < best.cost)
        best = {end, cost, previous, {rows.subspan(begin, end - begin), shape}};
    }
    cuts.push_back(best);
  }

  std::vector<RowGroup> groups;
  for (size_t cut = cuts.size() - 1; cut != 0; cut = cuts[cut].previous)
    groups.push_back(cuts[cut].lastGroup);
  return groups;
}
