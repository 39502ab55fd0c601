//===- Table.h - A function between quantizers, as a table ------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_TABLE_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_TABLE_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

namespace mlir::qtensor {

/// Whether a table has room for an entry for each point of `grid`.
inline bool isNarrow(Grid grid) {
  return grid && grid.range.getCount() <= (1 << 16);
}

/// The pointwise ops that lead from one narrow tensor to a quantizer.
class Table {
public:
  static std::optional<Table> match(QuantizeOp root);

  Value getSource() const { return source; }
  /// Returns the axis that the entries lie along. The others are for channels.
  int64_t getAxis() const { return axis; }

  /// Whether the ops only scale, shift, clamp and round to nearest. A rescale
  /// does that as well as a table, and faster.
  bool isAffine() const;
  /// Whether the ops normalize an integer input of the model.
  bool normalizesInput() const;

  /// Whether the model's own f32 takes an exact tie another way than a rescale
  /// would, as it may from a step of 0.1 to one of 0.2.
  bool breaksTies() const;

  /// Returns the quantizer's `n` for each `n` of the source within `range`.
  NDArray computeEntries(Interval range) const;

private:
  explicit Table(QuantizeOp root) : root(root) {}

  bool collect(Value value, bool stopsAtGrids);
  bool chooseAxis();
  /// Returns the op that computes the elements which the source has.
  Operation *getOrigin() const;
  /// Whether the model computes in integers here, which f32 would round.
  bool hasWideIntegers() const;
  /// What the quantizer gets, in double precision and as f32 arithmetic gives
  /// it.
  struct Results {
    NDArray exact;
    NDArray written;
  };
  Results evaluate(Interval range) const;

  QuantizeOp root;
  Value source;
  /// Operands come before their users. Constants are among these.
  SetVector<Value> steps;
  size_t numVisited = 0;
  int64_t axis = 0;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_TABLE_H
