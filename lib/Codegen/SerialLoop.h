//===- SerialLoop.h - A loop that updates one tensor ------------*- C++ -*-===//
//
// Scans, scatters and sorts reach the back ends in this form.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_CODEGEN_SERIALLOOP_H
#define QTENSOR_LIB_CODEGEN_SERIALLOOP_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::qtensor {

/// Checks that `loop` carries one tensor, reads and writes single elements, and
/// never looks back at an earlier state of that tensor. One buffer then holds
/// all of its states.
LogicalResult verifySerialLoop(scf::ForOp loop);

/// Returns the values from outside that `loop` uses, but for its first tensor.
SetVector<Value> getCapturedValues(scf::ForOp loop);

/// Returns the perfect nest of loops, from `loop` inwards, in which each round
/// keeps to its own part of the tensor. It may be empty.
SmallVector<scf::ForOp> getIndependentLoops(scf::ForOp loop);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SERIALLOOP_H
