//===- SampleInputs.h - Inputs to time a model on ---------------*- C++ -*-===//

#ifndef QTENSOR_TOOLS_QT_RUN_SAMPLEINPUTS_H
#define QTENSOR_TOOLS_QT_RUN_SAMPLEINPUTS_H

#include "Npy.h"

namespace qtensor {

/// What sample inputs hold. Random values may fail a model's checks, as token
/// ids would.
enum class Fill : uint8_t { Random, Ones, Zeros };

/// Returns inputs of zeros. Each dynamic axis has the least power of two that
/// the model takes, or else its bound.
std::vector<Array> makeSampleInputs(const qt_model *model);

void fillInputs(std::vector<Array> &inputs, Fill fill);

} // namespace qtensor

#endif // QTENSOR_TOOLS_QT_RUN_SAMPLEINPUTS_H
