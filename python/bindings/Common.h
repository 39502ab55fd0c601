//===- Common.h - What the extension modules share --------------*- C++ -*-===//

#ifndef QTENSOR_PYTHON_BINDINGS_COMMON_H
#define QTENSOR_PYTHON_BINDINGS_COMMON_H

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <new>
#include <numeric>
#include <string>
#include <string_view>

namespace nb = nanobind;

namespace qtensor_python {

/// It has any dtype, so none is converted on the way in.
using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using OutputArray = nb::ndarray<nb::numpy>;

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

/// Returns NumPy's name for `dtype`, such as "uint8".
inline std::string getDtypeName(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  std::string bits = std::to_string(dtype.bits);
  switch (static_cast<Code>(dtype.code)) {
  case Code::Bool:
    return "bool";
  case Code::Int:
    return "int" + bits;
  case Code::UInt:
    return "uint" + bits;
  case Code::Float:
    return "float" + bits;
  case Code::Bfloat:
    return "bfloat" + bits;
  case Code::Complex:
    return "complex" + bits;
  default:
    return "void" + bits;
  }
}

/// Returns the dtype of this name, among those that a model can give.
inline nb::dlpack::dtype getDtype(std::string_view name) {
  for (nb::dlpack::dtype dtype :
       {nb::dtype<float>(), nb::dtype<uint8_t>(), nb::dtype<int8_t>(),
        nb::dtype<int16_t>(), nb::dtype<int32_t>(), nb::dtype<int64_t>(),
        nb::dtype<bool>()})
    if (getDtypeName(dtype) == name)
      return dtype;
  throw nb::type_error(("a result cannot be " + std::string(name)).c_str());
}

/// Returns an uninitialized NumPy array.
template <typename Sizes>
OutputArray allocateArray(const Sizes &sizes, std::string_view dtypeName) {
  nb::dlpack::dtype dtype = getDtype(dtypeName);
  std::vector<size_t> shape(sizes.begin(), sizes.end());
  size_t elementSize = dtype.bits / 8;
  // TensorFlow aborts on a tensor that is less aligned.
  static constexpr std::align_val_t kAlignment{64};
  void *data = ::operator new(std::accumulate(shape.begin(), shape.end(),
                                              elementSize, std::multiplies<>()),
                              kAlignment);
  nb::capsule owner(data, [](void *pointer) noexcept {
    ::operator delete(pointer, kAlignment);
  });
  return {data, shape.size(), shape.data(), owner, /*strides=*/nullptr, dtype};
}

/// Runs `body` while other Python threads go on.
template <typename Body>
auto withoutGIL(Body body) {
  nb::gil_scoped_release release;
  return body();
}

} // namespace qtensor_python

#endif // QTENSOR_PYTHON_BINDINGS_COMMON_H
