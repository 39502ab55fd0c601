//===- Firmware.h - Codings and firmware, for Python ------------*- C++ -*-===//

#ifndef QTENSOR_PYTHON_BINDINGS_FIRMWARE_H
#define QTENSOR_PYTHON_BINDINGS_FIRMWARE_H

#include "Common.h"
#include "qtensor/Compiler/Firmware.h"

namespace qtensor_python {

/// Returns the fields of a `Coding` for each input, and for each output.
nb::tuple describeCodings(const mlir::qtensor::EntryCodings &entry);

/// Copies arrays of int64.
std::vector<std::vector<mlir::qtensor::NDArray>>
readTestInputs(const std::vector<std::vector<InputArray>> &calls);

/// Returns the contents of each file by its name, and the footprint.
nb::tuple describeFirmware(const mlir::qtensor::Firmware &firmware);

} // namespace qtensor_python

#endif // QTENSOR_PYTHON_BINDINGS_FIRMWARE_H
