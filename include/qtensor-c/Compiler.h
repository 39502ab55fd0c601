/*===- Compiler.h - qtensor's pipelines, for MLIR's C API ---------*- C -*-===*/

#ifndef QTENSOR_C_COMPILER_H
#define QTENSOR_C_COMPILER_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Adds every dialect that a pass of qtensor's reads or writes. */
MLIR_CAPI_EXPORTED void qtensorRegisterDialects(MlirDialectRegistry registry);

/** Lets `mlirParsePassPipeline` name qtensor's passes and pipelines. */
MLIR_CAPI_EXPORTED void qtensorRegisterPasses(void);

/** Zeros are the defaults. */
typedef struct QTensorCompileOptions {
  /** Such as "cpu:avx2,cpu:generic". If empty, it is this machine's CPU. */
  MlirStringRef targets;
  /** Rejects lost eps, and weights that are left in float. */
  bool strict;
  /** Rescales by multiply, add and shift. */
  bool integerRequantize;
} QTensorCompileOptions;

/**
 * Compiles a copy of `module`, and passes the bytes of a `.qtm` file to `write`
 * in one call. Diagnostics go to the handlers of the module's context.
 */
MLIR_CAPI_EXPORTED MlirLogicalResult
qtensorCompile(MlirModule module, QTensorCompileOptions options,
               MlirStringCallback write, void *userData);

#ifdef __cplusplus
}
#endif

#endif /* QTENSOR_C_COMPILER_H */
