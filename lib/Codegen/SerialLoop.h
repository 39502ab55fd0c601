//===- SerialLoop.h - A loop that updates one tensor ------------*- C++ -*-===//
//
// Scans, scatters and sorts reach the back ends in this form.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_CODEGEN_SERIALLOOP_H
#define QTENSOR_LIB_CODEGEN_SERIALLOOP_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::qtensor {

/// Whether `op` reads the tensor that `loop` updates, and no other.
bool readsUpdatedTensor(tensor::ExtractOp op, scf::ForOp loop);

/// Returns the values from outside that `loop` uses, but for its first tensor.
SetVector<Value> getCapturedValues(scf::ForOp loop);

/// Returns the perfect nest of loops, from `loop` inwards, in which each round
/// keeps to its own part of the tensor. It may be empty.
SmallVector<scf::ForOp> getIndependentLoops(scf::ForOp loop);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SERIALLOOP_H
