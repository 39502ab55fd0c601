//===- Emitter.h - Build qtensor ops for a front end ------------*- C++ -*-===//

#ifndef QTENSOR_IMPORT_BUILDER_EMITTER_H
#define QTENSOR_IMPORT_BUILDER_EMITTER_H

#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"

namespace mlir::qtensor {

class SizeEquations;

struct StaticAxis {
  int64_t index;
  int64_t size;
};

/// Adds what any front end needs to the builder: all elementwise ops, integer
/// arithmetic, run-time checks, dims and loops.
class Emitter : public TensorBuilder {
public:
  Emitter(Location loc, Block *block, Block::iterator position)
      : TensorBuilder(loc, block, position) {
    skipMarks();
  }

  /// Returns null if the block is empty.
  Operation *getLastOp() const {
    Block *block = builder.getBlock();
    return block->empty() ? nullptr : &block->back();
  }

  /// Returns null, and leaves it to the front end to report `reason` or to find
  /// another way.
  Value decline(const Twine &reason) {
    declined = reason.str();
    return {};
  }

  /// Resolves a negative axis, or reports one that is out of range.
  std::optional<int64_t> wrapAxis(int64_t axis, int64_t rank);
  /// Likewise, and reports a run-time size, which one cannot `verb`.
  std::optional<StaticAxis> getStaticAxis(Value input, int64_t dim,
                                          StringRef verb);
  /// Repeats a single number for each of `count` axes, as PyTorch does.
  static Ints perAxis(const Ints &values, size_t count);

  /// Gives reals of f32, or of codes for integers that f32 would round.
  Value constant(const TypedArray &values);
  Value constant(const NDArray &values) {
    return constant(values.narrow(builder.getF64Type()));
  }
  /// Likewise for integers. One that no grid holds becomes `kHugeInteger`.
  Value integers(const TypedArray &array);
  Value integers(const NDArray &values) {
    return integers(values.narrow(builder.getF64Type()));
  }
  Value scalar(double value) { return constant(NDArray({}, value)); }
  /// Returns the value of `size`, with no axes. It may be negative.
  Value number(Size size);
  Value quantize(Value input, QuantizerAttr quantizer);
  /// Stores whole numbers, which lie in `range`, as integers of `elementType`.
  Value encode(Value input, Type elementType, Interval range);
  Value dropEps(Value input);

  /// Converts between floats and integers. `type` is i32, i64 or f32.
  Value cast(Value input, Type type);
  /// Marks the latest ops as integer arithmetic, which f32 must not round:
  /// those since the last call of this, or of `skipMarks`.
  void markExact();
  void skipMarks();

  /// These broadcast from the last axis, as NumPy does.
  Value add(Value lhs, Value rhs) { return broadcast<AddOp>(lhs, rhs); }
  Value div(Value lhs, Value rhs) { return broadcast<DivOp>(lhs, rhs); }
  Value pow(Value lhs, Value rhs) { return broadcast<PowOp>(lhs, rhs); }
  Value sub(Value lhs, Value rhs) { return add(lhs, neg(rhs)); }
  Value maximum(Value lhs, Value rhs) { return broadcast<MaximumOp>(lhs, rhs); }
  Value minimum(Value lhs, Value rhs) { return broadcast<MinimumOp>(lhs, rhs); }
  Value compare(Relation relation, Value lhs, Value rhs);
  Value select(Value condition, Value ifTrue, Value ifFalse);

  Value neg(Value input);
  Value abs(Value input) { return relu(maximum(input, neg(input))); }
  Value round(Rounding rounding, Value input);
  Value apply(Function function, Value input);
  Value clamp(Value input, std::optional<double> min,
              std::optional<double> max);
  Value relu(Value input) { return clamp(input, 0, std::nullopt); }

  /// Reads the whole numbers `positions` along `axis`, or else its nearest end.
  Value gatherClamped(Value input, Value positions, int64_t axis);
  /// Gives `axis` the run-time `size`, if a call can check that its own is the
  /// same. Otherwise this leaves the mismatch for the next op to report.
  Value matchSize(Value input, int64_t axis, Size size);
  /// Does that to `operands`, of one rank, along all axes but `skipped`.
  void matchSizes(MutableArrayRef<Value> operands,
                  std::optional<int64_t> skipped = std::nullopt);

  /// Clears `flags` unless the branches that are being imported are taken.
  Value whereTaken(Value flags);
  /// Makes the run fail if they are, and any of `flags` is set.
  FailIfOp failIf(Value flags, const Twine &message);

  Value dim(StringRef name, Size size);
  /// The arguments of these two are those of the ops.
  Value bind(Value input, ValueRange dims, ArrayRef<int64_t> groups);
  Value order(Value input, ValueRange dims, ArrayRef<int64_t> groups);

  /// Returns an emitter for the end of `block`, in the same model.
  Emitter forBlock(Block *block) const;
  /// The body of the loop is left for another emitter to fill, and to end.
  WhileOp startLoop(Value condition, ValueRange initial);
  void endLoop(Value condition, ValueRange next);

  /// The reason of the last `decline`, if there was one.
  std::string declined;
  /// Those of the branches that are being imported.
  SmallVector<Value> conditions;
  /// What `kHugeInteger` stands for in this model, below and above zero, or 0.
  MutableArrayRef<float> hugeIntegers;
  /// Those of the model. With none, sizes match only if their formulas do.
  SizeEquations *sizeEquations = nullptr;

protected:
  bool alignOperands(MutableArrayRef<Value> operands) override;

private:
  /// The op in front of the latest ones, or null.
  Operation *lastMarked = nullptr;
};

/// Every dim that an emitter makes has a size.
Size getDimSize(Value dim);
/// Whether `tensor` is computed in a loop over `dim`.
bool dependsOn(Value tensor, Value dim);

} // namespace mlir::qtensor

#endif // QTENSOR_IMPORT_BUILDER_EMITTER_H
