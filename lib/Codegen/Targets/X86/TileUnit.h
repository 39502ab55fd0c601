//===- TileUnit.h - AMX's instructions, or loops for them -------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_X86_TILEUNIT_H
#define QTENSOR_LIB_CODEGEN_TARGETS_X86_TILEUNIT_H

#include "../../Tiles/IndexBuilder.h"

namespace mlir::qtensor::x86 {

/// A block of sums, and the terms that one multiplication adds to each.
struct TileShape {
  int64_t strips;
  /// Of each strip. It is from 1 to `kRows`, and is known when a kernel starts.
  Value rows;
  int64_t columns;
  int64_t depth;
};

/// Where the factors of one multiplication are, in bytes.
struct TileFactors {
  Value activations;
  /// The first row of each strip, and the distance from one row to the next.
  SmallVector<Value, 2> strips;
  Value rowStride;
  /// In the layout `[depth / 4][column][4]`.
  Value weights;
  Value weightsAddress;
};

/// Computes a block of sums. Its state is some values, which loops must carry.
class TileUnit {
public:
  /// The sums of one register.
  static constexpr int64_t kRows = 16, kColumns = 16;

  /// The result is left in `sums`, which has `kRows` rows for each strip.
  static std::unique_ptr<TileUnit> createNative(IndexBuilder &builder,
                                                TileShape shape, Value sums);
  static std::unique_ptr<TileUnit> createPortable(IndexBuilder &builder,
                                                  TileShape shape, Value sums);

  TileUnit(const TileUnit &) = delete;
  TileUnit &operator=(const TileUnit &) = delete;
  virtual ~TileUnit() = default;

  virtual SmallVector<Value> start() = 0;
  virtual SmallVector<Value> multiply(const TileFactors &factors,
                                      ValueRange state) = 0;
  virtual void finish(ValueRange state) = 0;

protected:
  TileUnit(IndexBuilder &builder, TileShape shape, Value sums)
      : b(builder), shape(shape), sums(sums) {}

  IndexBuilder &b;
  TileShape shape;
  Value sums;
};

} // namespace mlir::qtensor::x86

#endif // QTENSOR_LIB_CODEGEN_TARGETS_X86_TILEUNIT_H
