//===- DimRule.h - Where each axis of an operand goes -----------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_DIMRULE_H
#define QTENSOR_DIALECT_QTENSOR_IR_DIMRULE_H

#include "qtensor/Support/NDArray.h"
#include "qtensor/Support/Size.h"

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/ValueRange.h"

namespace mlir::qtensor {

/// Describes an op as an einsum over factors. Each axis is a list of factors,
/// from major to minor, and axes that share a factor move together:
///
///     matmul    ([i, k], [j, k]) -> [i, j]
///     reshape   ([i j, k]) -> [i, j k]
///     slice     ([i, j']) -> [i, j]
struct DimRule {
  struct Factor {
    enum class Kind : uint8_t {
      /// The result has it too.
      Parallel,
      /// The op combines the elements along it.
      Reduction,
      /// Its positions have no fixed counterpart, as under run-time indices.
      Opaque,
    };
    Size size;
    Kind kind;
  };
  using Factors = SmallVector<unsigned, 2>;

  /// How an axis of an operand lies along its factors.
  struct OperandAxis {
    enum class Access : uint8_t {
      Direct,
      /// It has size 1, and is repeated.
      Broadcast,
      /// It is the same axis, but the op moves positions along it.
      Remapped,
    };
    Factors factors;
    Access access = Access::Direct;
  };

  /// The first operand's `axis` is read at `position * stride + tap * dilation`
  /// of its padded form.
  struct Window {
    int64_t axis;
    unsigned tap;
    int64_t stride, dilation, padLow, padHigh;
  };

  /// The op is defined only for run-time sizes at which `size >= least`.
  struct Minimum {
    Size size;
    int64_t least;
  };

  SmallVector<Factor, 8> factors;
  SmallVector<SmallVector<OperandAxis, 4>, 2> operands;
  SmallVector<Factors, 4> result;
  /// Their only names are those that the op itself gives.
  SmallVector<Axis, 4> resultAxes;
  SmallVector<Window, 2> windows;
  SmallVector<Minimum, 2> minimums;

  // Building

  unsigned addFactor(Size size, Factor::Kind kind = Factor::Kind::Parallel);
  void addResultAxis(ArrayRef<unsigned> axisFactors, StringAttr name = {});
  /// Returns a rule with no operands yet, whose factor `i` is result axis `i`.
  static DimRule forResult(ArrayRef<Axis> axes);
  /// Adds an operand of `axes` whose axis `i` is factor `i`. One of size 1
  /// broadcasts. The caller may adjust what this returns.
  SmallVectorImpl<OperandAxis> &addAlignedOperand(ArrayRef<Axis> axes);

  // Where an axis goes

  /// Returns the result's axis that has `factor`, or that has just `list`.
  std::optional<int64_t> findResultAxis(unsigned factor) const;
  std::optional<int64_t> findSameAxis(ArrayRef<unsigned> list) const;
  /// Returns the result's axes, with the names of the `values` that stay whole.
  SmallVector<Axis> inferResultAxes(ValueRange values) const;

  // The loop nest, for a rule whose only remapped axes are windows. It has a
  // loop for each axis of the result, and inside those, one for each reduction.

  SmallVector<Size> getReductionSizes() const;
  unsigned getNumLoops() const {
    return result.size() + getReductionSizes().size();
  }
  /// Returns the loop that is the index of `axis`, if one is.
  std::optional<unsigned> getLoop(const OperandAxis &axis) const;
  /// Returns true if each axis of `operand` has a loop as its index.
  bool isIndexedByLoops(unsigned operand) const;
  bool isPadded() const;
  AffineMap getIndexingMap(unsigned operand, MLIRContext *context) const;
  SmallVector<AffineMap> getIndexingMaps(MLIRContext *context) const;

  struct SignedSums {
    NDArray positive, negative;
    NDArray getTotal() const { return positive + negative; }
  };
  /// Sums the `values` of an operand that is indexed by loops over the
  /// reductions, each sign by itself. The sums broadcast over the result.
  SignedSums sumOverReductions(unsigned operand,
                               const TypedArray &values) const;
};

raw_ostream &operator<<(raw_ostream &os, const DimRule &rule);

/// Returns the axes that the `values` of `op` broadcast to, starting from
/// `axes`, or emits an error.
FailureOr<SmallVector<Axis>> broadcastAxes(Operation *op, ArrayRef<Axis> axes,
                                           ValueRange values);

/// Returns the rule of an elementwise op, whose axes of size 1 broadcast.
FailureOr<DimRule> getBroadcastRule(Operation *op);

/// Returns the rule of a reshape between axes that have as many elements.
DimRule getReshapeRule(ArrayRef<Axis> input, ArrayRef<Axis> result);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_DIMRULE_H
