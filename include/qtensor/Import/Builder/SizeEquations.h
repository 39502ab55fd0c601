//===- SizeEquations.h - Sizes that a model takes as equal ------*- C++ -*-===//

#ifndef QTENSOR_IMPORT_BUILDER_SIZEEQUATIONS_H
#define QTENSOR_IMPORT_BUILDER_SIZEEQUATIONS_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

class Emitter;

/// A model may rely on two run-time sizes being equal, though their formulas
/// differ. A U-Net joins `h` rows with `4 * (h / 4)`, for example. Each call
/// then checks that.
class SizeEquations {
public:
  /// Whether two formulas of the same symbols are equal for some large values.
  static bool canHold(Size lhs, Size rhs);

  /// Makes the run fail unless the two are equal. That must be able to hold.
  void require(Emitter &emitter, Size lhs, Size rhs);

  /// Has each check name the sizes that pass all of them.
  void describeAll();

private:
  struct Equation {
    Size lhs, rhs;
    /// It holds if every symbol has this value.
    int64_t solution;
    FailIfOp check = {};

    static std::optional<Equation> solve(Size lhs, Size rhs);
    bool holdsAt(Symbol symbol, int64_t value) const;
  };

  static std::string describe(ArrayRef<Equation> equations);

  /// Those that every call must meet.
  SmallVector<Equation> equations;
};

} // namespace mlir::qtensor

#endif // QTENSOR_IMPORT_BUILDER_SIZEEQUATIONS_H
