//===- Firmware.cpp - Codings and firmware, for Python --------------------===//

#include "Firmware.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace qtensor_python;

/// Returns the elements, and their shape.
static nb::tuple describeArray(const NDArray &array) {
  return nb::make_tuple(array.getValues().vec(), array.getShape().vec());
}

static nb::list listCodings(ArrayRef<Coding> codings) {
  nb::list list;
  for (const Coding &coding : codings)
    list.append(nb::make_tuple(
        nb::tuple(nb::cast(coding.shape)),
        std::string(findElementType(coding.dtype)->dtype),
        describeArray(coding.step), describeArray(coding.zeroPoint), coding.low,
        coding.high));
  return list;
}

nb::tuple qtensor_python::describeCodings(const EntryCodings &entry) {
  return nb::make_tuple(listCodings(entry.inputs), listCodings(entry.outputs));
}

std::vector<std::vector<NDArray>> qtensor_python::readTestInputs(
    const std::vector<std::vector<InputArray>> &calls) {
  std::vector<std::vector<NDArray>> inputs;
  for (const std::vector<InputArray> &call : calls) {
    inputs.emplace_back();
    for (const InputArray &array : call) {
      if (array.dtype() != nb::dtype<int64_t>())
        throw nb::type_error("test inputs must be int64");
      NDArray &codes =
          inputs.back().emplace_back(ArrayRef(array.shape_ptr(), array.ndim()));
      std::copy_n(static_cast<const int64_t *>(array.data()), array.size(),
                  codes.getValues().begin());
    }
  }
  return inputs;
}

nb::tuple qtensor_python::describeFirmware(const Firmware &firmware) {
  nb::dict files;
  for (const auto &[name, contents] : firmware.files)
    files[name.c_str()] = nb::bytes(contents.data(), contents.size());
  auto [arena, state, stack, weights, code] = firmware.footprint;
  return nb::make_tuple(files,
                        nb::make_tuple(arena, state, stack, weights, code));
}
