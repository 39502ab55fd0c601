//===- Error.h - How the runtime fails --------------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_ERROR_H
#define QTENSOR_LIB_RUNTIME_ERROR_H

#include "qtensor-c/Runtime.h"

#include <format>
#include <stdexcept>

namespace qtensor::runtime {

/// Thrown inside the runtime, and turned into a status by the C API.
class Error : public std::runtime_error {
public:
  template <typename... Args>
  Error(qt_status status, std::format_string<Args...> format, Args &&...args)
      : runtime_error(std::format(format, std::forward<Args>(args)...)),
        status(status) {}

  qt_status getStatus() const { return status; }

private:
  qt_status status;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_ERROR_H
