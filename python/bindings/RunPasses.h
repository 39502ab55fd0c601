//===- RunPasses.h - Run a pipeline on IR text ------------------*- C++ -*-===//

#ifndef QTENSOR_PYTHON_BINDINGS_RUNPASSES_H
#define QTENSOR_PYTHON_BINDINGS_RUNPASSES_H

#include "Common.h"

#include <nanobind/stl/pair.h>

namespace qtensor_python {

/// Returns the IR after `pipeline`, and the warnings. Raises `CompileError`.
std::pair<std::string, std::vector<std::string>>
runPasses(const std::string &text, const std::string &pipeline);

} // namespace qtensor_python

#endif // QTENSOR_PYTHON_BINDINGS_RUNPASSES_H
