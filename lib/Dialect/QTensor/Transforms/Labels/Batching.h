//===- Batching.h - Run an op for all values of dims ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_LABELS_BATCHING_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_LABELS_BATCHING_H

#include "DimSizes.h"
#include "qtensor/Dialect/QTensor/IR/Einsum.h"

#include <variant>

namespace mlir::qtensor {

/// A dim, or the position of an axis.
using Label = std::variant<Value, int64_t>;

/// A tensor that has a leading axis for each of `dims`. A null `value` stands
/// for an error that has been reported.
struct Batched {
  Value value;
  SmallVector<Value> dims = {};

  /// Returns the tensor as a factor with `positional` letters for its other
  /// axes.
  Factor toFactor(Lettering<Label> &lettering, StringRef positional) const {
    return {value, lettering.getAll(dims) + positional.str()};
  }
};

/// Returns the dims of all `operands`, as they first appear. If one has them
/// all, its order holds, which spares the largest tensor a transpose.
SmallVector<Value> uniteDims(ArrayRef<Batched> operands);

/// Returns letters for `count` positional axes.
std::string getPositionLetters(Lettering<Label> &lettering, int64_t count);

/// Emits, in front of `op`, what it gives for `operands`.
Batched batchOp(Operation *op, ArrayRef<Batched> operands,
                const DimSizes &sizes);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_LABELS_BATCHING_H
