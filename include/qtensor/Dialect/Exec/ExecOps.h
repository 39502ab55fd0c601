//===- ExecOps.h - The qtexec dialect ---------------------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_EXEC_EXECOPS_H
#define QTENSOR_DIALECT_EXEC_EXECOPS_H

#include "qtensor/Support/Size.h"
#include "qtensor/Support/TypedArray.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::qtensor::exec {
/// Returns `memref<?xi8>`.
MemRefType getBufferType(MLIRContext *context);
} // namespace mlir::qtensor::exec

#include "qtensor/Dialect/Exec/ExecDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "qtensor/Dialect/Exec/ExecAttrs.h.inc"

#define GET_OP_CLASSES
#include "qtensor/Dialect/Exec/ExecOps.h.inc"

namespace mlir::qtensor::exec {
/// Returns the schedule of each entry, or none after reporting an error.
SmallVector<ScheduleOp> getSchedules(ModuleOp module);
} // namespace mlir::qtensor::exec

#endif // QTENSOR_DIALECT_EXEC_EXECOPS_H
