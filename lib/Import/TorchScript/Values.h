//===- Values.h - Move values between LibTorch and the importer -*- C++ -*-===//
//
// What the importer computes travels through TorchScript in a capsule, so that
// PyTorch's own list, tuple and dict ops work on it unchanged.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_IMPORT_TORCHSCRIPT_VALUES_H
#define QTENSOR_LIB_IMPORT_TORCHSCRIPT_VALUES_H

#include "qtensor/Import/Importer.h"

#include <ATen/core/ivalue.h>

namespace mlir::qtensor::aten {

c10::IValue toIValue(const Argument &argument);
const Argument &openCapsule(const c10::IValue &value);

/// Returns what a list, a tuple or a dict holds, and nothing for other values.
std::vector<c10::IValue> getElements(const c10::IValue &value);

/// Whether `value` is, or holds, something that only the importer knows.
bool isImported(const c10::IValue &value);
bool isPoison(const c10::IValue &value);

/// `fused_moving_avg_obs_fake_quant` ignores the scale and the zero point that
/// it is given, and derives both from the observed range. This replaces them in
/// `arguments` with what it would derive.
void refreshFusedQuantizer(std::vector<c10::IValue> &arguments);

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_TORCHSCRIPT_VALUES_H
