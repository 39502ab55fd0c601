//===- Dtype.h - The element types of inputs and outputs --------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_DTYPE_H
#define QTENSOR_LIB_RUNTIME_DTYPE_H

#include "qtensor-c/Runtime.h"
#include "qtensor/Runtime/Format.h"
#include "qtensor/Support/ElementTypes.h"

namespace qtensor::runtime {

struct DtypeInfo {
  const char *name = nullptr;
  /// The size of an element, which is also its alignment.
  size_t size = 0;
};

static_assert(qtelements::kDtypes.size() == QT_BOOL + 1 &&
              QT_BOOL == static_cast<int>(qtm::ElementType::MAX));

/// Returns an empty description for a number that is not a dtype.
constexpr DtypeInfo getDtypeInfo(qt_dtype dtype) {
  auto index = static_cast<size_t>(dtype);
  if (index >= qtelements::kDtypes.size())
    return {};
  return {qtelements::kDtypes[index].dtype.data(),
          qtelements::kDtypes[index].getBytes()};
}

inline qt_dtype getDtype(const qtm::Tensor &tensor) {
  return static_cast<qt_dtype>(tensor.element_type());
}

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_DTYPE_H
