//===- SelfTest.h - Hold firmware to the interpreter's bits -----*- C++ -*-===//

#ifndef QTENSOR_LIB_COMPILER_FIRMWARE_SELFTEST_H
#define QTENSOR_LIB_COMPILER_FIRMWARE_SELFTEST_H

#include "Header.h"

namespace mlir::qtensor {

/// Returns the source of `NAME_self_test`, with the results that `module`,
/// which is at the stage `Integer`, gives in the interpreter. `given` are as
/// `FirmwareOptions::testInputs`.
FailureOr<std::string> writeSelfTest(ModuleOp module,
                                     const FirmwareInterface &interface,
                                     ArrayRef<std::vector<NDArray>> given);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_COMPILER_FIRMWARE_SELFTEST_H
