//===- Targets.h - The targets of each architecture -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_TARGETS_H
#define QTENSOR_LIB_CODEGEN_TARGETS_TARGETS_H

#include "qtensor/Codegen/Target.h"

namespace mlir::qtensor {

SmallVector<const Target *> getArmTargets();
SmallVector<const Target *> getCUDATargets();
SmallVector<const Target *> getMicroTargets();
SmallVector<const Target *> getX86Targets();

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_TARGETS_H
