//===- RegisterTile.h - One tile, while its code is emitted -----*- C++ -*-===//
//
// Each row is emitted by itself. What rows share, such as a vector of weights,
// comes out as equal ops, which CSE then merges.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_REGISTERTILE_H
#define QTENSOR_LIB_CODEGEN_TILES_REGISTERTILE_H

#include "TileEmitter.h"

namespace mlir::qtensor {

/// Some rows whose lanes are computed together, as one long vector.
struct RowSpan {
  size_t first;
  int64_t count = 1;
};

class RegisterTile {
public:
  RegisterTile(IndexBuilder &builder, const LoopNest &nest,
               const Tiling &tiling, const TileOperands &operands,
               ArrayRef<Point> rows, Value block, Value activeLanes = {})
      : b(builder), nest(nest), tiling(tiling), operands(operands),
        memory(builder, nest, tiling, rows, block, activeLanes) {}

  void emit(MicroKernel microKernel);
  RowVectors emitStep(const Expression &reduction, const RowVectors &sums);
  EarlyLoads loadEarly(ArrayRef<unsigned> accesses);
  void emitAfterSums(ArrayRef<Value> sums, const EarlyLoads &early);

private:
  RowVectors emitReduction(const Expression &reduction,
                           MicroKernel microKernel);
  void emitStores();

  // In TileValues.cpp
  VectorType getType(RowSpan span, Type element) const {
    return VectorType::get({span.count * tiling.lanes}, element);
  }
  Value splat(RowSpan span, Value scalar);
  Value join(RowSpan span, function_ref<Value(size_t row)> getRow);
  Value takeRow(Value joined, RowSpan span, size_t row);

  bool isPermutedTable(const Access &read) const;
  Value lookUp(unsigned access, size_t row, Value positions);
  Value gather(unsigned access, size_t row, Value positions);
  Value gatherAll(unsigned access, RowSpan span, Value positions);

  Value applyBody(const Expression &expression, RowSpan span,
                  ArrayRef<Value> arguments);
  Value evaluate(const Expression &expression, RowSpan span);

  IndexBuilder &b;
  const LoopNest &nest;
  const Tiling &tiling;
  const TileOperands &operands;
  TileMemory memory;
  RowVectors reduced;
  EarlyLoads loaded;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_REGISTERTILE_H
