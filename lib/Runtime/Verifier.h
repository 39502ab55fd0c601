//===- Verifier.h - Check a .qtm file ---------------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_VERIFIER_H
#define QTENSOR_LIB_RUNTIME_VERIFIER_H

#include "qtensor/Runtime/Format.h"

namespace qtensor::runtime {

struct Sections {
  const qtm::Program *program;
  std::string_view data;
};

/// Returns the sections of a file, or throws the reason why it is refused.
/// Every index in the program is then in range, and no arithmetic on its sizes
/// can overflow. Its code is not looked at.
Sections verifyFile(std::string_view file);

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_VERIFIER_H
