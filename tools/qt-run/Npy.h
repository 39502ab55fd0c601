//===- Npy.h - Read and write NumPy's .npy files ----------------*- C++ -*-===//

#ifndef QTENSOR_TOOLS_QT_RUN_NPY_H
#define QTENSOR_TOOLS_QT_RUN_NPY_H

#include "qtensor-c/Runtime.h"

#include <cstdint>
#include <string>
#include <vector>

namespace qtensor {

/// A row-major array.
struct Array {
  /// Makes an array of zeros.
  Array(qt_dtype dtype, std::vector<int64_t> shape);

  qt_dtype dtype;
  std::vector<int64_t> shape;
  std::vector<char> bytes;
};

/// Reads any `qt_dtype`, of either byte order and either axis order, and rounds
/// float64 to float32. These functions throw `std::runtime_error`.
Array parseNpy(std::string_view file);
Array readNpy(const std::string &path);
void writeNpy(const std::string &path, const Array &array);

} // namespace qtensor

#endif // QTENSOR_TOOLS_QT_RUN_NPY_H
