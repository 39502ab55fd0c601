//===- Padding.h - Bind what makes a model skip padding ---------*- C++ -*-===//

#ifndef QTENSOR_PYTHON_BINDINGS_PADDING_H
#define QTENSOR_PYTHON_BINDINGS_PADDING_H

#include "Common.h"

namespace qtensor_python {

void bindPadding(nb::module_ &module);

} // namespace qtensor_python

#endif // QTENSOR_PYTHON_BINDINGS_PADDING_H
