//===- SizeRecovery.h - Sizes that went through tensors ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_IMPORT_ATEN_SIZERECOVERY_H
#define QTENSOR_LIB_IMPORT_ATEN_SIZERECOVERY_H

#include "qtensor/Support/Size.h"

#include "mlir/IR/ValueRange.h"

namespace mlir::qtensor::aten {

/// A difference of run-time sizes may fall as a symbol rises, and so is
/// imported as a tensor. Returns `base` plus some such `numbers`, if that is a
/// size again, as `a + (b - a) / 2 + ((b - a) - (b - a) / 2)` is.
std::optional<Size> recoverSize(Size base, ValueRange numbers);

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_ATEN_SIZERECOVERY_H
