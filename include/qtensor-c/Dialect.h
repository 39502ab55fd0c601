/*===- Dialect.h - The qtensor dialect, for MLIR's C API ----------*- C -*-===*\
|*                                                                            *|
|* Ops and other attributes are built with MLIR's own generic functions. A    *|
|* function that takes a location reports a failure there, and returns null.  *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#ifndef QTENSOR_C_DIALECT_H
#define QTENSOR_C_DIALECT_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(QTensor, qtensor);

/** The axis of a step that is the same for all elements. */
#define QTENSOR_NO_AXIS (-1)

/** One factor of an eps. The steps live as long as the context. */
typedef struct QTensorEpsFactor {
  int64_t axis;
  intptr_t numSteps;
  const double *steps;
} QTensorEpsFactor;

MLIR_CAPI_EXPORTED bool qtensorAttributeIsAEps(MlirAttribute attr);
/** The factors must have rising axes, or be one step with no axis. */
MLIR_CAPI_EXPORTED MlirAttribute qtensorEpsAttrGet(
    MlirLocation loc, intptr_t numFactors, const QTensorEpsFactor *factors);
MLIR_CAPI_EXPORTED intptr_t qtensorEpsAttrGetNumFactors(MlirAttribute eps);
MLIR_CAPI_EXPORTED QTensorEpsFactor qtensorEpsAttrGetFactor(MlirAttribute eps,
                                                            intptr_t index);

typedef struct QTensorAxis {
  /** Empty if the axis has no name. A new dynamic axis needs one. */
  MlirStringRef name;
  /** The size, or if `isDynamic`, the largest size. */
  int64_t size;
  bool isDynamic;
} QTensorAxis;

/** Each element is `eps * n`, for a whole `n` from `low` to `high`. */
typedef struct QTensorGrid {
  /** Null for a tensor that is `no_eps`. */
  MlirAttribute eps;
  int64_t zeroPoint;
  int64_t low;
  int64_t high;
} QTensorGrid;

MLIR_CAPI_EXPORTED bool qtensorTypeIsATensor(MlirType type);
/** With a null `grid`, the eps is yet to be inferred. */
MLIR_CAPI_EXPORTED MlirType qtensorTensorTypeGet(MlirLocation loc,
                                                 intptr_t rank,
                                                 const QTensorAxis *axes,
                                                 MlirType elementType,
                                                 const QTensorGrid *grid);
MLIR_CAPI_EXPORTED intptr_t qtensorTensorTypeGetRank(MlirType type);
MLIR_CAPI_EXPORTED QTensorAxis qtensorTensorTypeGetAxis(MlirType type,
                                                        intptr_t index);
MLIR_CAPI_EXPORTED MlirType qtensorTensorTypeGetElementType(MlirType type);
/** Stores the grid, and returns whether it has been inferred. */
MLIR_CAPI_EXPORTED bool qtensorTensorTypeGetGrid(MlirType type,
                                                 QTensorGrid *grid);

#ifdef __cplusplus
}
#endif

#endif /* QTENSOR_C_DIALECT_H */
