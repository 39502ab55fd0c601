//===- Dtype.h - The element types of inputs and outputs --------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_DTYPE_H
#define QTENSOR_LIB_RUNTIME_DTYPE_H

#include "qtensor-c/Runtime.h"
#include "qtensor/Runtime/Format.h"

#include <array>

namespace qtensor::runtime {

struct DtypeInfo {
  const char *name = nullptr;
  /// The size of an element, which is also its alignment.
  size_t size = 0;
};

/// Indexed by `qt_dtype`.
constexpr std::array<DtypeInfo, QT_BOOL + 1> kDtypes{{{"float32", 4},
                                                      {"uint8", 1},
                                                      {"int8", 1},
                                                      {"int16", 2},
                                                      {"int32", 4},
                                                      {"int64", 8},
                                                      {"bool", 1}}};
static_assert(kDtypes.size() == static_cast<size_t>(qtm::ElementType::MAX) + 1);

/// Returns an empty description for a number that is not a dtype.
constexpr DtypeInfo getDtypeInfo(qt_dtype dtype) {
  auto index = static_cast<size_t>(dtype);
  return index < kDtypes.size() ? kDtypes[index] : DtypeInfo();
}

inline qt_dtype getDtype(const qtm::Tensor &tensor) {
  return static_cast<qt_dtype>(tensor.element_type());
}

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_DTYPE_H
