//===- Contraction.h - Recognize the work in linalg ops ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CONTRACTION_H
#define QTENSOR_LIB_CODEGEN_CONTRACTION_H

#include "qtensor/Codegen/Target.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::qtensor {

/// A reduction of an activation with weights, as its indexing maps and its body
/// show it to be: a convolution, a matmul, or anything like them. In a matmul
/// of two activations, the one that gives the columns counts as the weights.
struct Contraction {
  /// Positions among the op's inputs.
  unsigned activation;
  unsigned weights;
  /// The axis of the result along which the weights differ, such as channels.
  std::optional<int64_t> resultAxis = {};
  /// The axis of the activation that is best innermost: the one that is summed
  /// over or, in a depthwise convolution, the one that matches `resultAxis`.
  std::optional<int64_t> activationAxis = {};
  /// The axis of the weights that is summed over along with `activationAxis`.
  std::optional<int64_t> weightsAxis = {};
  /// If the weights are computed, the axis of theirs that matches `resultAxis`,
  /// and the one that must be innermost.
  std::optional<int64_t> weightsColumnAxis = {};
  std::optional<int64_t> weightsInnerAxis = {};
  /// The type in which the target's dot instruction reads both factors. It is
  /// null if the op does not broadcast narrow integers over `resultAxis`.
  IntegerType dotType = {};
  /// The largest activation, if those are unsigned bytes.
  int64_t largestCode = UINT8_MAX;

  static std::optional<Contraction> match(linalg::GenericOp op,
                                          function_ref<bool(Value)> isConstant,
                                          const Target &target);
};

/// The loops of a matmul whose operands are both computed.
struct MatmulLoops {
  /// Fewer would leave most lanes of a vector idle.
  static constexpr int64_t kMinColumns = 8;

  /// The position of the input that gives the columns.
  unsigned weights;
  /// The last loop of the result that only one input has, and that has at
  /// least `kMinColumns`, or a run-time size if it is the very last.
  unsigned columns;

  static std::optional<MatmulLoops> match(linalg::GenericOp op);
};

/// Returns the two factors, if `body` adds their product to an i32.
std::optional<std::array<Value, 2>> matchIntegerProduct(Block &body);

/// Whether `op` only permutes the axes of its input. Then axis `i` of its
/// result is axis `permutation[i]`.
std::optional<SmallVector<int64_t>> matchTranspose(Operation *op);

/// The bytes that one thread of a GPU can copy to shared memory at once. Their
/// address must be a multiple of their number.
constexpr int64_t kNarrowestCopy = 4, kWidestCopy = 16;

/// The sums that bytes from 0 to `largestCode`, times some weights, can have.
class SumRange {
public:
  explicit SumRange(int64_t largestCode)
      : largestCode(static_cast<double>(largestCode)) {}

  void add(double weight) {
    highest += largestCode * std::max(weight, 0.0);
    lowest += largestCode * std::min(weight, 0.0);
  }
  /// Returns the sign of a sum that a signed integer cannot hold, or else 0.
  int findOverflow(unsigned bits = 16) const {
    auto limit = static_cast<double>(int64_t{1} << (bits - 1));
    return highest >= limit ? 1 : -static_cast<int>(lowest < -limit);
  }

private:
  double largestCode;
  double lowest = 0, highest = 0;
};

/// Whether bytes from 0 to `largest`, times these two weights, can add up to
/// more than an i16 holds.
inline bool canSaturate(double first, double second, int64_t largest) {
  SumRange range(largest);
  range.add(first);
  range.add(second);
  return range.findOverflow() != 0;
}

/// Whether `op` reads no element of `operand` twice, as a broadcast would.
bool readsEachElementOnce(linalg::GenericOp op, OpOperand *operand);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CONTRACTION_H
