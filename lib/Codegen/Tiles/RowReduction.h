//===- RowReduction.h - Reductions with lanes along the row -----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_ROWREDUCTION_H
#define QTENSOR_LIB_CODEGEN_TILES_ROWREDUCTION_H

#include "TileEmitter.h"

namespace mlir::qtensor {

/// Whether the lanes of `nest` should each take a part of one reduction:
/// because its order demands that, or because only then do they read adjacent
/// elements.
bool isRowReduction(const LoopNest &nest);

/// Emits the result at `point` of such a nest, with its partial results in the
/// lanes of a vector.
void emitRowByVectors(IndexBuilder &builder, const LoopNest &nest,
                      const TileOperands &operands, const Point &point);

/// Likewise, in threads that run in lockstep, of which this one is number
/// `thread`. `exchange` returns the value of the thread whose number differs in
/// `bit`.
void emitRowByThreads(IndexBuilder &builder, const LoopNest &nest,
                      const TileOperands &operands, const Point &point,
                      Value thread,
                      function_ref<Value(Value own, int64_t bit)> exchange);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_ROWREDUCTION_H
