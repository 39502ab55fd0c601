//===- Common.h - What the extension modules share --------------*- C++ -*-===//

#ifndef QTENSOR_PYTHON_BINDINGS_COMMON_H
#define QTENSOR_PYTHON_BINDINGS_COMMON_H

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <numeric>

namespace nb = nanobind;

namespace qtensor_python {

using InputArray = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using OutputArray = nb::ndarray<nb::numpy, float>;

/// Raises the exception class `name` of `qtensor._errors`.
[[noreturn]] inline void raiseError(const char *name,
                                    std::string_view message) {
  nb::gil_scoped_acquire gil;
  nb::object text = nb::steal(
      PyUnicode_DecodeFSDefaultAndSize(message.data(), std::ssize(message)));
  PyErr_SetObject(nb::module_::import_("qtensor._errors").attr(name).ptr(),
                  text.ptr());
  throw nb::python_error();
}

/// Returns an uninitialized NumPy array.
template <typename Sizes>
OutputArray allocateArray(const Sizes &sizes) {
  std::vector<size_t> shape(sizes.begin(), sizes.end());
  auto *data = new float[std::accumulate(shape.begin(), shape.end(), size_t{1},
                                         std::multiplies<>())];
  nb::capsule owner(data, [](void *pointer) noexcept {
    delete[] static_cast<float *>(pointer);
  });
  return {data, shape.size(), shape.data(), owner};
}

/// Runs `body` while other Python threads go on.
template <typename Body>
auto withoutGIL(Body body) {
  nb::gil_scoped_release release;
  return body();
}

} // namespace qtensor_python

#endif // QTENSOR_PYTHON_BINDINGS_COMMON_H
