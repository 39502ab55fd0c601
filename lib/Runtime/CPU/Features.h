//===- Features.h - What a variant needs of the CPU -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_FEATURES_H
#define QTENSOR_LIB_RUNTIME_CPU_FEATURES_H

#include "../Verifier.h"
#include "Host.h"

namespace qtensor::runtime {

/// Readies this process to run `variant`, or throws `QT_UNSUPPORTED`. It asks
/// the operating system for nothing unless all of the features are present.
void acquireFeatures(const qtm::Variant &variant);

struct PeakLoops {
  PeakLoop integers = nullptr;
  PeakLoop floats = nullptr;
};

/// Returns the fastest loops that the features of a loaded variant allow.
PeakLoops getPeakLoops(const qtm::Variant &variant);

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_FEATURES_H
