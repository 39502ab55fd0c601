//===- RowReduction.h - Reductions with lanes along the row -----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_ROWREDUCTION_H
#define QTENSOR_LIB_CODEGEN_TILES_ROWREDUCTION_H

#include "KernelRewriter.h"

namespace mlir::qtensor {

/// Whether the lanes of `nest` should each take a part of one reduction:
/// because its order demands that, or because only then do they read adjacent
/// elements.
bool isRowReduction(const LoopNest &nest);

/// Returns the partial results of one row of such a nest.
int64_t countPartialResults(const LoopNest &nest);

/// Emits the tile of such a nest at `point` in `block`. Each lane of the tile
/// is the result of one row, and there are no more than a row has partial
/// results. The rows share the shuffles that bring those together.
void emitRowsByVectors(KernelRewriter &kernel, const LoopNest &nest,
                       const Tiling &tiling, const TileOperands &operands,
                       const Point &point, Value block);

/// Emits the result at `point` in threads that run in lockstep, of which this
/// one is number `thread`. `exchange` returns the value of the thread whose
/// number differs in `bit`.
void emitRowByThreads(IndexBuilder &builder, const LoopNest &nest,
                      const TileOperands &operands, const Point &point,
                      Value thread,
                      function_ref<Value(Value own, int64_t bit)> exchange);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_ROWREDUCTION_H
