//===- WarpProduct.h - Multiply factors that are in registers ---*- C++ -*-===//
//
// Integer sums are exact in any order, so each of the four threads that share a
// row can take eight adjacent terms of a step. It loads those itself, straight
// into the registers that the tensor cores read.
//
// Tensor cores multiply only bytes. A wider factor, or one with a zero point,
// is a weighted sum of slices that are bytes, and each pair of slices takes one
// instruction.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_CUDA_WARPPRODUCT_H
#define QTENSOR_LIB_CODEGEN_TARGETS_CUDA_WARPPRODUCT_H

#include "../../Plan/IntegerProduct.h"
#include "Threads.h"

namespace mlir::qtensor {

/// The terms that one thread holds of a row or a column.
constexpr int64_t kOwnTerms = kFragmentDepth / kThreadsPerRow;

/// Those terms as they are stored, in words of 32 bits.
using Words = SmallVector<Value, 4>;
Words toWords(IndexBuilder &builder, Value vector);

/// Where a thread stands in the fragments of its warp.
struct WarpLane {
  WarpLane(IndexBuilder &builder, Value thread);

  /// Its row in each half of the activations, and its column of the weights.
  Value line;
  /// Its quarter of the terms, and of the columns of sums.
  Value quarter;
};

/// A thread's terms in one step along a run, which may end among them.
class OwnTerms {
public:
  OwnTerms(IndexBuilder &builder, Size runLength, Value step, WarpLane lane);

  /// Returns the place in the run of one of them, or 0 if that is past its end.
  Value locate(int64_t term) const;
  /// Loads them all, `width` at a time, from a run that starts at `start`.
  Words load(Value memory, Value start, Size stride, int64_t width) const;
  /// Clears those of `bytes` that are past the end.
  void mask(Words &bytes) const;

private:
  IndexBuilder &b;
  Size runLength;
  Value first;
};

/// Returns how many terms of a run can be loaded at once. `strides` are those
/// of all loops, of which `run` are the run's.
int64_t getLoadWidth(const Access &access, const Operand &operand,
                     ArrayRef<unsigned> run, Size runLength);

/// A warp's product of up to 16 rows and `numFragments` fragments of columns. A
/// thread gives the weights of `numFragments` adjacent columns, and ends up
/// with the sums of twice as many.
class WarpProduct {
public:
  WarpProduct(IndexBuilder &builder, Factor activation, Factor weights,
              int64_t numFragments);

  /// Returns the partial sums that a loop starts with.
  SmallVector<Value> getZeros();
  /// Returns them after one step. `rows` are for one or both halves.
  SmallVector<Value> add(const OwnTerms &terms, ArrayRef<Words> rows,
                         ArrayRef<Words> columns, ValueRange partialSums);
  /// Returns the whole sums of one half, for `count` of the thread's columns.
  Value finish(ArrayRef<Value> partialSums, int64_t half, int64_t firstColumn,
               int64_t count);

private:
  struct Slice {
    int64_t weight;
    bool isUnsigned;
    /// Which byte of each term this is, unless it is part of the zero point.
    std::optional<int64_t> byte = {};
    uint8_t constant = 0;
  };

  static SmallVector<Slice> split(Factor factor);
  Words take(const Words &terms, Slice slice);

  IndexBuilder &b;
  SmallVector<Slice> activationSlices, weightSlices;
  int64_t numFragments;
  /// Pairs of slices whose weights have one product share their partial sums.
  SmallVector<int64_t> products;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_CUDA_WARPPRODUCT_H
